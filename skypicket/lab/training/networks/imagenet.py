"""Loads weights pretrained on ImageNet from huggingface.co."""

from collections.abc import Mapping

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from shared.errors import UserError


def download_imagenet_weights(repository: str) -> dict[str, Tensor]:
    """Return the state dict in `repository`, from the cache if present. Raise UserError on failure."""
    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise UserError(
            f"cannot download {repository} from huggingface.co; --no-imagenet trains without it"
        ) from error


def load_layer_weights(layer: nn.Module, state_dict: Mapping[str, Tensor], prefix: str) -> None:
    """Load `layer` from the entries of `state_dict` whose keys start with `prefix`."""
    layer.load_state_dict({key: state_dict[f"{prefix}.{key}"] for key in layer.state_dict()})
