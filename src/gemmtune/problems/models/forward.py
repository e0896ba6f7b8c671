"""One forward pass without weights, which shows how a model uses its matrices. `builder.py` loads this."""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_TOKENS = 19  # a prime, so that rows which are a multiple of it come from the tokens
_MAX_OPERATIONS = 200_000  # well within the time that a model may take
_ATEN = torch.ops.aten
_SAME_MATRIX = (_ATEN.t, _ATEN.transpose, _ATEN.permute, _ATEN._to_copy, _ATEN.detach, _ATEN.clone)


class Use(NamedTuple):
    rows_per_token: int  # 0 for one row in all
    by_input: bool


class _Products(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.uses: defaultdict[int, list[Use]] = defaultdict(list)
        # Holding each tensor keeps its id from being used again.
        self._origins = {id(each): (id(each), each) for each in model.parameters() if each.dim() == 2}
        self._operations = 0
        self._results: dict[object, Any] = {}

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        self._operations += 1
        if self._operations > _MAX_OPERATIONS:
            raise TimeoutError
        kind = function.overloadpacket
        if kind is _ATEN._local_scalar_dense:  # mostly checks of the input, which has no values
            return False if arguments[0].dtype is torch.bool else 0
        result = self._result(function, arguments, keywords or {})
        if kind in _SAME_MATRIX and (origin := self._origins.get(id(arguments[0]))):
            self._origins[id(result)] = origin[0], result
        elif kind in (_ATEN.mm, _ATEN.addmm) and (origin := self._origins.get(id(arguments[-1]))):
            rows, weight = result.shape[0], arguments[-1]
            per_token = 0 if rows == 1 else 1 if rows % _TOKENS else rows // _TOKENS
            self.uses[origin[0]].append(Use(per_token, weight.stride(0) != 1))
        return result

    def _result(self, function: Any, arguments: Any, keywords: Any) -> Any:
        """Working out a shape is slow, and every block asks for the same ones."""
        if function.is_view or function._schema.is_mutable:
            return function(*arguments, **keywords)
        key = function, repr(_outline([arguments, *keywords.items()]))
        if known := self._results.get(key):
            return torch.empty_strided(known[0], known[1], dtype=known[2], device="meta")
        result = function(*arguments, **keywords)
        if isinstance(result, torch.Tensor) and result.is_meta:
            self._results[key] = result.shape, result.stride(), result.dtype
        return result


def _outline(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.is_meta
    return list(map(_outline, value)) if isinstance(value, list | tuple) else value


def uses_of(model: Any) -> dict[int, list[Use]]:
    """By each parameter's id. Empty if the model does not run on text alone, or not without values."""
    for module in model.modules():
        if any(each.dim() == 3 for each in module.parameters(recurse=False)) and "Expert" in str(
            type(module)
        ):
            module.forward = lambda states, *_, **__: states  # their routing needs values
    try:
        with torch.device("meta"), torch.no_grad(), _Products(model) as products:
            tokens = torch.zeros(1, _TOKENS, dtype=torch.long)
            more = {"decoder_input_ids": tokens} if getattr(model.config, "is_encoder_decoder", False) else {}
            model.eval()(input_ids=tokens, use_cache=False, **more)
    except Exception:  # the libraries raise anything
        return {}
    # A loop over the tokens is a slow path's way.
    return {key: uses for key, uses in products.uses.items() if len(uses) % _TOKENS or uses[0].rows_per_token}
