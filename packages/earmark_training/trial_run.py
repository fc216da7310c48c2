"""A few steps under DDP on every device, against the same steps in plain torch on the CPU.

`earmark doctor` runs this as a program, and reads a line of JSON for each finding.
"""

import json
from copy import deepcopy

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from earmark_training.ranks import build_trainer, meet

_STEPS, _ROWS_EACH = 5, 4


class _Trial(LightningModule):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def training_step(self, rows: Tensor, _index: int = 0) -> Tensor:
        return (self.network(rows) - rows).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.1)


def _describe(gpu: int) -> str:
    own = torch.cuda.get_device_properties(gpu)
    return f"{own.name} ({own.total_memory / 2**30:.0f} GiB{', bfloat16' * (own.major >= 8)})"


def main() -> None:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    count = gpus or 2
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    trainer = build_trainer(
        devices=count,
        strategy="ddp",
        max_epochs=1,
        precision="64-true",
        enable_checkpointing=False,
        use_distributed_sampler=False,
        **quiet,
    )
    if trainer.is_global_zero:
        print(json.dumps({"gpus": [*map(_describe, range(gpus))]}), flush=True)
    torch.manual_seed(0)
    batches = torch.randn(_STEPS, count * _ROWS_EACH, 4, 16, dtype=torch.float64)
    norm = nn.BatchNorm1d(4) if gpus else nn.Identity()
    trial = _Trial(nn.Sequential(nn.Conv1d(4, 4, 3, padding=1), norm, nn.Linear(16, 16)).double())
    plain = deepcopy(trial)
    optimiser = plain.configure_optimizers()
    for batch in batches:
        optimiser.zero_grad()
        plain.training_step(batch).backward()
        optimiser.step()
    with meet(trainer) as ranks:
        shares: list[Tensor] = list(batches[:, ranks.rank :: count])
        trainer.fit(trial, DataLoader(shares, batch_size=None))  # type: ignore[arg-type]
        pairs = zip(trial.cpu().parameters(), plain.parameters(), strict=True)
        errors = ranks.gather(torch.stack([(a - b).abs().max() for a, b in pairs]).max().item())
        if ranks.rank == 0:
            found = {"backend": torch.distributed.get_backend(), "errors": errors}
            print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
