# What users' programs rely on. `x=` has a default, and what follows `*` is given by keyword.
calls:
  gemmtune.library.load_library: "path, ranker="
  gemmtune.library.library_from_logic: "files, ranker="
  gemmtune.library.read_logic: "path"
  gemmtune.library.write_logic: "path, logic"
  gemmtune.library.read_compiled: "path"
  gemmtune.library.write_compiled: "path, file"
  gemmtune.library.Options: "selection_method=, prediction_only=, naive_search=, fold_batch=, metric=,
    split_k=, strided_batched=, grouped=, device_user_arguments=, deterministic=, gradient=, bias_source=,
    bias_along_n=, activation_no_guard=, amax_d=, sparse=, swizzle_a=, swizzle_b=, mx_block_a=, mx_block_b=,
    mx_type_a=, mx_type_b=, gate_residual_type=, kernel_language=, persistent_kernel_eligible="
  gemmtune.library.Device: "arch, cus, chip_id="
  gemmtune.library.LogicRow: "key, position, speed="
  gemmtune.library.CompiledFile: "solutions, library, extra=, indexed="
  gemmtune.library.Library.selector: "self, arch=, cus=, *, chip_id=, options="
  gemmtune.library.Library.solution: "self, index_or_name, arch="
  gemmtune.library.Library.solutions: "self, arch="
  gemmtune.library.Selector.best: "self, problem"
  gemmtune.library.Selector.top: "self, problem, count"
  gemmtune.library.Selector.choices: "self, problem, count"
  gemmtune.library.Selector.all: "self, problem, mode="
  gemmtune.library.Selector.supported: "self, problem"
  gemmtune.library.Selector.passes: "self, solution, problem"
  gemmtune.library.Selector.failures: "self, solution, problem"
  gemmtune.library.Selector.heuristic: "self, problem, count"
  gemmtune.library.Selector.pick: "self, problem"
  gemmtune.library.LogicFile.create: "*, architecture, problem_type, kind, solutions, rows=, cu_count=,
    library=, schedule="
  gemmtune.library.LogicFile.set_row: "self, key, position, speed="
  gemmtune.library.LogicFile.remove_rows: "self, key"
  gemmtune.library.LogicFile.solution: "self, position"
  gemmtune.library.LogicFile.add_solution: "self, parameters"
  gemmtune.library.LogicFile.in_form: "self, form"
  gemmtune.problems.load_workload: "entries, *, default_dtype=, filter="
  gemmtune.problems.Workload.without: "self, objection"
  gemmtune.problems.Workload.describe_skipped: "self"
members:
  gemmtune: [GemmtuneError]
  gemmtune.problems: [Problem, Workload, load_workload]
  gemmtune.library: [Choice, CompiledFile, Device, Library, LogicFile, LogicRow, Mode, Options, Ranker,
    Selector, Solution, library_from_logic, load_library, read_compiled, read_logic, write_compiled,
    write_logic]
  gemmtune.library.Library: [architectures]
  gemmtune.library.Choice: [solution, table, caveat]
  gemmtune.library.Mode: [DEFAULT, GEMM_TYPE_ONLY, HARDWARE_ONLY]
  gemmtune.library.Solution: [id, name, record, size_mapping, problem_type, parameters]
  gemmtune.library.LogicFile: [rows, shard_name]
  gemmtune.problems.Problem: [m, n, batch, k, trans_a, trans_b, a_type, b_type, c_type, d_type,
    compute_input_type, compute_type, f32_xdl_math_op, lda, ldb, ldc, ldd, stride_a, stride_b, stride_c,
    stride_d, alpha, beta, c_equals_d, bias, bias_type, activation, aux, scale_ab, scale_cd, scale_alpha_vec,
    workspace, create, size, flops, label]
flags:
  run: [-d, --directory]
  problems: [--layout, --dtype, --tokens, --tensor-parallel, --fused, --backward, --top-share, --only-dtype,
    --only-m, --only-n, --only-k, --only-batch]
  select: [--arch, --cus, --chip-id, --selection-method, --top, --supported]
  explain: [--arch, --cus, --chip-id, --selection-method, --why-not]
  inspect: [--arch, --all]
  convert: [--encoding, --layout, --form]
  diff: [--arch, --cus, --chip-id, --selection-method]
  doctor: [--backend, --library]
config_keys: [backend, problems, filter, replay, device, library, logic, search, min_gain, workspace, cache,
    budget, max_kernels, previous, tunableop_validators]
