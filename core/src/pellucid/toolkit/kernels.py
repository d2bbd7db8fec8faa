"""Chooses between a Triton kernel and its plain torch twin. Nothing here imports either until it is called."""

import functools
import importlib.util
import os
import pkgutil
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pellucid.toolkit.messages import describe_error

_DTYPES = ("torch.float32", "torch.float16", "torch.bfloat16")
_TOLERANCE = 2e-3  # Between a kernel and its twin. Triton's exponentials are approximate.


@attrs.frozen(eq=False)
class Kernel:
    """Call it like `twin`. CUDA tensors take the function at `path`, once it has agreed with the twin on a sample.

    `sample(device)` makes small arguments. What the function returns, what it writes into them, and its gradients
    for those that ask for one are all compared. The variable PELLUCID_KERNELS=torch turns all kernels off.
    """

    twin: Callable[..., Any]
    path: str
    sample: Callable[[Any], Sequence[Any]]
    _verdicts: dict[Any, Callable[..., Any]] = attrs.field(init=False, factory=dict)

    def __call__(self, *arguments: Any) -> Any:
        return self.choose(arguments[0])(*arguments)

    def name_for(self, tensor: Any) -> str:
        """What runs for a first argument like this: "triton" or "torch"."""
        return "torch" if self.choose(tensor) is self.twin else "triton"

    def choose(self, tensor: Any) -> Callable[..., Any]:
        # Under its interpreter, which is for tests, Triton runs on the CPU.
        possible = tensor.is_cuda or os.environ.get("TRITON_INTERPRET") == "1"
        if not possible or str(tensor.dtype) not in _DTYPES or os.environ.get("PELLUCID_KERNELS") == "torch":
            return self.twin
        if tensor.device not in self._verdicts:
            self._verdicts[tensor.device] = self._tried(tensor.device)
        return self._verdicts[tensor.device]

    def _tried(self, device: Any) -> Callable[..., Any]:
        import torch

        if importlib.util.find_spec("triton") is None:
            return self.twin
        try:
            kernel = functools.partial(_on_its_device, pkgutil.resolve_name(self.path))
            from_kernel = effects(kernel, self.sample(device))
            from_twin = effects(self.twin, self.sample(device))
            torch.testing.assert_close(from_kernel, from_twin, rtol=_TOLERANCE, atol=_TOLERANCE)
        except Exception as error:
            warnings.warn(
                f"The kernel {self.path} failed its check, so torch runs instead. {describe_error(error)}", stacklevel=4
            )
            return self.twin
        return kernel


def _on_its_device(kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Triton launches on the current GPU, whichever one holds the tensors."""
    import torch

    with torch.cuda.device_of(arguments[0]):
        return kernel(*arguments)


def effects(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    """All that a call does: its results, its tensor arguments afterwards, and the gradients of those that ask."""
    import torch

    tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    with torch.inference_mode(False), torch.enable_grad():
        returned = function(*arguments)
        results = [returned] if isinstance(returned, torch.Tensor) else list(returned or ())
        # Any fixed weights that differ from each other will do.
        weights = [
            torch.arange(result.numel(), device=result.device).cos().view(result.shape).to(result.dtype)
            for result in results
        ]
        gradients = torch.autograd.grad(results, leaves, weights) if leaves else ()
    return [tensor.detach() for tensor in (*results, *tensors, *gradients)]
