"""Packed layers under PyTorch's wrappers and checkpoint tools. Under torchrun, on each rank."""

import os
import tempfile
import unittest
import warnings
from unittest import mock

import accelerate
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch import distributed, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    set_model_state_dict,
)
from torch.distributed.fsdp import fully_shard

import rocm_dispatch as rd
from rocm_dispatch.torch import Linear4bit, QuantizedLinear

X = torch.linspace(-1, 1, 3 * 64).view(3, 64)


def network(seed):
    torch.manual_seed(seed)
    imported = QuantizedLinear(rd.quantize(torch.randn(32, 64), "mxfp4"), torch.randn(32))
    layers = nn.Linear(64, 64), Linear4bit.from_linear(nn.Linear(64, 64)), imported
    return nn.Sequential(nn.Sequential(*layers))


def sharded(model):
    fully_shard(model[0], mesh=(mesh := distributed.init_device_mesh("cpu", (WORLD,))))
    return fully_shard(model, mesh=mesh)


def checkpointed(model):
    model[0] = checkpoint_wrapper(model[0])
    return model


WORLD, RANK = int(os.environ.get("WORLD_SIZE", "1")), int(os.environ.get("RANK", "0"))
WRAPPERS = {
    "none": lambda model: model,
    "checkpoint": checkpointed,
    "fully_shard": sharded,
    "DDP": nn.parallel.DistributedDataParallel,
    "compile": lambda model: torch.compile(model, backend="aot_eager", fullgraph=True),
}


class Wrappers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.folder = os.environ.get("ROCD_TEST_SHARED_FOLDER", folder)
        cls.enterClassContext(mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"))
        cls.enterClassContext(warnings.catch_warnings(action="ignore"))
        distributed.init_process_group(
            "gloo", f"file://{cls.folder}/group", rank=RANK, world_size=WORLD
        )
        cls.addClassCleanup(distributed.destroy_process_group)

    def test_the_layer_before_them_trains(self):
        def gradient(model):
            model(X).square().sum().backward()
            first = next(model.parameters()).grad
            return first.full_tensor() if hasattr(first, "full_tensor") else first

        for name, wrap in WRAPPERS.items():
            with self.subTest(name):
                torch.testing.assert_close(gradient(wrap(network(0))), gradient(network(0)))

    def test_a_distributed_checkpoint_restores_them(self):
        for name, wrap in WRAPPERS.items():
            with self.subTest(name):
                dcp.save(get_model_state_dict(wrap(network(0))), checkpoint_id=self.folder)
                other = wrap(network(1))
                dcp.load(state := get_model_state_dict(other), checkpoint_id=self.folder)
                # It would give the wrapper's prefix only to the keys that name a parameter.
                inner = getattr(other, "module", None) or getattr(other, "_orig_mod", other)
                set_model_state_dict(inner, state)
                torch.testing.assert_close(other(X), network(0)(X))
                trained = get_model_state_dict(
                    other, options=StateDictOptions(ignore_frozen_params=True)
                )
                self.assertEqual(
                    {"0.0.weight", "0.1.weight", "0.2.weight"} & {*trained}, {"0.0.weight"}
                )

    def test_safetensors_and_accelerate(self):
        path, other = f"{self.folder}/model{RANK}.safetensors", network(1)
        safetensors.torch.save_model(network(0), path)
        safetensors.torch.load_model(other, path)
        torch.testing.assert_close(other(X), network(0)(X))
        hooked = accelerate.dispatch_model(network(0), {"": "cpu"}, force_hooks=True)
        torch.testing.assert_close(hooked(X), network(0)(X))
