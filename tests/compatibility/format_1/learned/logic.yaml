- {MinimumRequiredVersion: 5.0.0}
- gemmtune
- {Architecture: sm_90, CUCount: 16}
- []
- OperationType: GEMM
  TransposeA: true
  TransposeB: false
  DataType: 7
  DataTypeA: 7
  DataTypeB: 7
  DestDataType: 7
  ComputeDataType: 0
  HighPrecisionAccumulate: true
  F32XdlMathOp: 0
  Batched: true
  UseBeta: true
  UseBias: 0
  BiasDataTypeList: []
  Activation: false
  ActivationType: none
  UseE: false
  UseScaleAB: ''
  UseScaleCD: false
  UseScaleAlphaVec: 0
- - SolutionIndex: 0
    SolutionNameMin: tile_128x128
    MacroTile0: 128
    MacroTile1: 128
    DepthU: 32
    GlobalSplitU: 1
    AssertSizeMultiple: {0: 8, 1: 1, 3: 8}
    AssertSizeGreaterThan: {0: 50, 1: 0, 2: 0, 3: 50}
    AssertSizeLessThan: {0: 5011, 1: 4792, 2: 2, 3: 5061}
  - SolutionIndex: 1
    SolutionNameMin: tile_128x8
    MacroTile0: 128
    MacroTile1: 8
    DepthU: 32
    GlobalSplitU: 1
    AssertSizeMultiple: {0: 8, 1: 1, 3: 8}
    AssertSizeGreaterThan: {0: 50, 1: 0, 2: 0, 3: 50}
    AssertSizeLessThan: {0: 5011, 1: 4792, 2: 2, 3: 5061}
  - SolutionIndex: 2
    SolutionNameMin: tile_256x64
    MacroTile0: 256
    MacroTile1: 64
    DepthU: 32
    GlobalSplitU: 1
    AssertSizeMultiple: {0: 8, 1: 1, 3: 8}
    AssertSizeGreaterThan: {0: 50, 1: 0, 2: 0, 3: 50}
    AssertSizeLessThan: {0: 5011, 1: 4792, 2: 2, 3: 5061}
  - SolutionIndex: 3
    SolutionNameMin: tile_32x8
    MacroTile0: 32
    MacroTile1: 8
    DepthU: 32
    GlobalSplitU: 1
    AssertSizeMultiple: {0: 8, 1: 1, 3: 8}
    AssertSizeGreaterThan: {0: 50, 1: 0, 2: 0, 3: 50}
    AssertSizeLessThan: {0: 5011, 1: 4792, 2: 2, 3: 5061}
  - SolutionIndex: 4
    SolutionNameMin: tile_64x32
    MacroTile0: 64
    MacroTile1: 32
    DepthU: 32
    GlobalSplitU: 1
    AssertSizeMultiple: {0: 8, 1: 1, 3: 8}
    AssertSizeGreaterThan: {0: 50, 1: 0, 2: 0, 3: 50}
    AssertSizeLessThan: {0: 5011, 1: 4792, 2: 2, 3: 5061}
  - SolutionIndex: 5
    SolutionNameMin: tile_64x64
    MacroTile0: 64
    MacroTile1: 64
    DepthU: 32
    GlobalSplitU: 1
    AssertSizeMultiple: {0: 8, 1: 1, 3: 8}
    AssertSizeGreaterThan: {0: 50, 1: 0, 2: 0, 3: 50}
    AssertSizeLessThan: {0: 5011, 1: 4792, 2: 2, 3: 5061}
- null
- null
- null
- null
- DeviceEfficiency
- Prediction
