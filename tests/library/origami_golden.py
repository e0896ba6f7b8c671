"""The corpus's Origami rankings, as Prediction libraries and the problems to ask them."""

import csv
import gzip

from library.builders import TRUE, gemm, selector, solution


def golden_cases(corpus, folder):
    """Yield a selector, a problem, the expected ranking and each ranked solution's cycles."""
    configs, rankings = (_rows(corpus / f"golden/origami_{name}.csv.gz") for name in ("configs", "rank"))
    selectors = {}
    for row in rankings:
        name = row["config_set"]
        if name not in selectors:
            members = [_solution(config) for config in configs if config["config_set"] == name]
            node = {"type": "Prediction", "table": [member["index"] for member in members]}
            selectors[name] = selector(folder / name, node, members, row["arch"], int(row["n_cu"]))
        fields = {key: row[key] for key in ("m", "n", "batch", "k", "trans_a", "trans_b")}
        fields |= {f"{operand}_type": row[f"{operand}_dtype"] for operand in "abcd"}
        ranking = list(map(int, row["ranking"].split()))
        cycles = dict(zip(ranking, map(float, row["latencies"].split()), strict=True))
        yield selectors[name], gemm(**fields, compute_input_type=row["mi_dtype"]), ranking, cycles


def _rows(path):
    with gzip.open(path, "rt") as stream:
        return list(csv.DictReader(stream))


def _solution(config):
    value = {key: int(cell) for key, cell in config.items() if key != "config_set"}
    instruction = [value["mi_m"], value["mi_n"], value["mi_k"], 1]
    mapping = {
        "macroTile": [value["mt_m"], value["mt_n"], 1],
        "depthU": value["mt_k"],
        # As a compiled library stores them, so that the dot2 case and the occupancy clamp are exercised.
        "matrixInstruction": [0, 0, 0, 0] if instruction[:3] == [1, 1, 64] else instruction,
        "CUOccupancy": -1 if value["occupancy"] == 1 else value["occupancy"],
        "streamK": 3,  # Origami's default grid assumes it
        "workGroupMapping": value["workgroup_mapping"],
        "nonTemporalA": value["cache_hints_a"],
        "nonTemporalB": value["cache_hints_b"],
        "customMainLoopScheduling": value["hand_optimized_main_loop"],
    }
    return solution(value["config_id"], hardware=TRUE, mapping=mapping)
