"""Fixtures for the training tests."""

import copy

import pytest


@pytest.fixture(autouse=True)
def limit_torch_threads():
    """Use one thread: more only add overhead at these batch sizes."""
    pytest.importorskip("torch").set_num_threads(1)


@pytest.fixture(scope="session")
def traced_programs():
    """The unoptimised ONNX program of each architecture that has been exported."""
    return {}


@pytest.fixture(autouse=True)
def reuse_traced_programs(traced_programs, monkeypatch):
    """Trace each architecture once, because that takes many seconds. A later export replaces the weights.

    Every export is still optimised, and verified against the outputs of its PyTorch network.
    """
    torch = pytest.importorskip("torch")
    export = torch.onnx.export

    def export_with_cache(network, *arguments, **options):
        architecture = repr(network)
        if architecture not in traced_programs:
            traced_programs[architecture] = export(network, *arguments, **options, optimize=False)
        program = copy.copy(traced_programs[architecture])
        program.model = program.model.clone()
        program.apply_weights(network.state_dict())
        program.optimize()
        return program

    monkeypatch.setattr(torch.onnx, "export", export_with_cache)
