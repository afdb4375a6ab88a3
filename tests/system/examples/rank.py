"""One rank under torchrun: a data-parallel step on its row of the batch, then the whole loss."""

import gc
import json
import os
import sys
from pathlib import Path

gc.disable()  # Collecting while these are imported takes seconds, and finds little.

import generate
import torch
from torch import distributed

import rocm_dispatch

folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
job = json.loads((folder / "job.json").read_text())
batch = torch.tensor(job["batch"])
distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=len(batch))
# Both ranks load the same weights, so there is nothing to broadcast.
model = torch.nn.parallel.DistributedDataParallel(
    generate.load(), init_sync=False, gradient_as_bucket_view=True
)
model(batch[[rank]], labels=batch[[rank]]).loss.backward()
torch.optim.SGD(model.parameters(), lr=job["rate"]).step()
with torch.no_grad():
    report = {
        "loss": model(batch, labels=batch).loss.item(),
        "provider": rocm_dispatch.last_provider(),
        "threads": rocm_dispatch.devices()[-1].compute_units,
        "torch_threads": torch.get_num_threads(),
    }
(folder / f"{rank}.json").write_text(json.dumps(report))
distributed.destroy_process_group()
gc.freeze()  # Spares the collection at exit.
