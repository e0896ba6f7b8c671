"""Time `gemmtune problems` on large logs, beside a bare loop over the same lines.

    python benchmarks/workload_log.py [--megabytes 1000] [--problems 5000] [KIND...]

The targets for 1 GB are 20 s and 300 MB. Calls come in random order, with changing prefixes and addresses.
"""

import argparse
import csv
import gzip
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_S_PER_GB = 20
TARGET_MB = 300
BARE_LOOP = """import gzip, sys
for line in (gzip.open if sys.argv[1].endswith("gz") else open)(sys.argv[1], "rb"): pass"""


def hipblaslt(m, n, k, rng):
    return (
        f"hipblaslt-bench --api_method c -m {m} -n {n} -k {k} --lda {k} --ldb {k} --ldc {m} --ldd {m}  "
        "--stride_a 0 --stride_b 0 --stride_c 0 --stride_d 0  --alpha 1.000000 --beta 0.000000 --transA T "
        "--transB N --batch_count 1 --scaleA 0 --scaleB 0 --a_type bf16_r --b_type bf16_r --c_type bf16_r "
        "--d_type bf16_r --scale_type f32_r --bias_type f32_r   --compute_type f32_r --algo_method index "
        f"--solution_index {m + n} --activation_type none\n"
    )


def noisy(m, n, k, rng):
    chatter = "".join(f"INFO step {rng.getrandbits(30)} #{rank} {{'loss': 2.5}}\r\n" for rank in range(8))
    return f"{chatter}[rank{rng.randrange(8)} {rng.random():.9f}] {hipblaslt(m, n, k, rng)}"


def rocblas(m, n, k, rng):
    return (
        f"./rocblas-bench -f gemm -r f32_r --transposeA T --transposeB N -m {m} -n {n} -k {k} --alpha 1 "
        f"--lda {k} --ldb {k} --beta 0 --ldc {m}\n"
    )


def cublaslt(m, n, k, rng):
    shapes = zip("ABCD", (k, k, m, m), (m, n, n, n), strict=True)
    matrices = " ".join(
        f"{name}=0X7F{rng.getrandbits(40):X} {name}desc=[type=R_16BF rows={rows} cols={columns} ld={rows}]"
        for name, rows, columns in shapes
    )
    return (
        f"[2026-01-05 10:{rng.randrange(60):02}:00][cublasLt][4242][Trace][cublasLtMatmul] {matrices} "
        "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T epilogue=EPILOGUE_BIAS "
        f"biasPointer=0x7f{rng.getrandbits(40):x}] algo=[algoId=66 tile=MATMUL_TILE_64x16] "
        "workSpace=0X7F00 workSpaceSizeInBytes=1048576 beta=0 outOfPlace=0 stream=0X0\n"
    )


def tunableop(m, n, k, rng):
    return f"GemmTunableOp_BFloat16_TN,tn_{m}_{n}_{k}_ld_{k}_{k}_{m}\n"


KINDS = {
    "hipblaslt": hipblaslt,
    "hipblaslt.gz": hipblaslt,
    "noisy": noisy,
    "rocblas": rocblas,
    "cublaslt": cublaslt,
    "tunableop": tunableop,
}


def write_log(path, line_of, megabytes, problems):
    rng = random.Random(0)
    sizes = [(1024 * (1 + index % 16), 1 + index // 16, 4096) for index in range(problems)]
    calls = written = 0
    with gzip.open(path, "wt", compresslevel=1) if path.suffix == ".gz" else path.open("w") as stream:
        while written < megabytes * 10**6:
            written += stream.write("".join(line_of(*size, rng) for size in rng.choices(sizes, k=1000)))
            calls += 1000
    return calls


def run(arguments, output):
    """Wall seconds, CPU seconds and peak megabytes of a Python process."""
    start = time.perf_counter()
    with output.open("w") as stream:
        process = subprocess.Popen([sys.executable, *arguments], stdout=stream, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--problems", type=int, default=5000)
    options = parser.parse_args()
    print(f"{'log':13} {'calls':>11} {'problems':>9} {'wall s':>7} {'CPU s':>6} peak MB bare CPU s")
    missed = False
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            log, output = Path(folder, kind), Path(folder, "problems.csv")
            calls = write_log(log, KINDS[kind], options.megabytes, options.problems)
            _, bare_s, _ = run(["-c", BARE_LOOP, log], output)
            wall_s, cpu_s, peak_mb = run(["-m", "gemmtune", "problems", log], output)
            with output.open() as stream:
                counts = [int(row["calls"]) for row in csv.DictReader(stream)]
        if sum(counts) != calls:
            sys.exit(f"{kind}: wrote {calls} calls and read {sum(counts)}")
        missed |= wall_s > TARGET_S_PER_GB * max(options.megabytes / 1000, 1) or peak_mb >= TARGET_MB
        print(
            f"{kind:13} {calls:11,} {len(counts):9,} {wall_s:7.1f} {cpu_s:6.1f} {peak_mb:7.0f} {bare_s:10.1f}"
        )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
