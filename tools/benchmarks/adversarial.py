"""One adversarial update, ours against a plain loop, with random weights and no data.

The plain loop is float32 at PyTorch's default settings. It checkpoints each step, and makes the
two guidance passes apart. Both use the same modules, and learning rates of zero, so that their
gradients can be compared.

    python tools/benchmarks/adversarial.py [--tiny]
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.optim import AdamW, Optimizer
from torch.utils.checkpoint import checkpoint

from earmark_data.speech_pairs import SpeechPair, Utterance
from earmark_models.tts.bigvgan import BigVGAN
from earmark_models.tts.discriminators import Discriminators, feature_matching, least_squares
from earmark_models.tts.euler import time_grid
from earmark_models.tts.f5 import F5TTS, Cue
from earmark_models.tts.text import PRINTABLE
from earmark_training.adversarial import AdversarialTask

STEPS, FEW_STEPS = 32, 4


def build(tiny: bool) -> AdversarialTask:
    if tiny:
        model = F5TTS(width=64, depth=2, heads=2, text_width=16, text_depth=1)
        vocoder = BigVGAN(width=16, strides=(16, 16), kernels=(3,), dilations=(1,))
    else:
        model = F5TTS(vocabulary=[*PRINTABLE, *map(str, range(100, 2550))])
        vocoder = BigVGAN()
    for weight in model.parameters():
        if not weight.any():  # a new DiT's gates are shut
            torch.nn.init.normal_(weight, std=0.02)
    discriminators = Discriminators(width=1 if tiny else 32)
    return AdversarialTask(model, vocoder, discriminators, lr=0.0, discriminator_lr=0.0)


def utterance(seconds: float, device: torch.device) -> Utterance:
    audio = 0.1 * torch.randn(round(24_000 * seconds), device=device)
    return Utterance("noise", audio, ("some words to say " * 10)[: round(15 * seconds)])


def plain_generate(model: F5TTS, cues: Sequence[Cue], seeds: Sequence[int], steps: int) -> Tensor:
    """The mels [batch, frames, bands] of cues that ask for the same number of frames."""
    padded = partial(pad_sequence, batch_first=True)
    totals = [len(cue.prompt) + cue.frames for cue in cues]
    state = padded([model.noise(total, seed) for total, seed in zip(totals, seeds, strict=True)])
    prompts = padded([F.pad(cue.prompt, (0, 0, 0, cue.frames)) for cue in cues])
    tokens = torch.stack([F.pad(cue.tokens, (0, max(totals) - len(cue.tokens))) for cue in cues])
    mask = padded([state.new_ones(total, dtype=torch.bool) for total in totals])

    def velocity(state: Tensor, when: Tensor, guided: bool) -> Tensor:
        context = model.dit.context(prompts * guided, tokens, mask, mask[:, 0] & guided)
        return model.dit(state, context, model.dit.modulations(when), mask)

    def step(state: Tensor, start: float, end: float) -> Tensor:
        guided, free = (velocity(state, state.new_tensor([start]), own) for own in (True, False))
        return state + (end - start) * (guided + model.guidance * (guided - free))

    for start, end in pairwise(time_grid(steps, model.sway)):
        state = checkpoint(step, state, start, end, use_reentrant=False)
    return torch.stack(
        [mel[len(c.prompt) :][: c.frames] for mel, c in zip(state, cues, strict=True)]
    )


def plain_update(
    task: AdversarialTask, pairs: Sequence[SpeechPair], optimisers: Sequence[Optimizer], steps: int
) -> None:
    task.zero_grad()
    cues, reals = zip(*map(task.prepare, pairs), strict=True)
    real, hear = torch.cat(reals), task.discriminators
    fake = task.vocoder(plain_generate(task.synthesiser, cues, [p.seed for p in pairs], steps))
    (least_squares(hear(real), 1) + least_squares(hear(fake.detach()), 0)).backward()
    optimisers[1].step()
    hear.requires_grad_(False)
    heard = hear(fake)
    (least_squares(heard, 1) + 2 * feature_matching(hear(real), heard)).backward()
    hear.requires_grad_(True)
    optimisers[0].step()


def measure(run: Callable[[], object], device: torch.device) -> tuple[float, float]:
    """Seconds, and the most GB allocated on a GPU."""
    if device.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    run()
    if device.type != "cuda":
        return time.perf_counter() - start, float("nan")
    torch.cuda.synchronize()
    return time.perf_counter() - start, torch.cuda.max_memory_allocated() / 1e9


def gradient(task: AdversarialTask) -> list[Tensor]:
    return [w.grad for w in task.synthesiser.parameters() if w.grad is not None]


def cosine(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    def dot(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
        products = [(a.double() * b.double()).sum() for a, b in zip(left, right, strict=True)]
        return torch.stack(products).sum()

    return float(dot(first, second) / (dot(first, first) * dot(second, second)).sqrt())


def sampler_memory(task: AdversarialTask, pairs: Sequence[SpeechPair], steps: int) -> float:
    """GB that sampling and its backward pass take, beyond the weights and their gradients."""
    model, cues = task.synthesiser, [task.prepare(pair)[0] for pair in pairs]

    def run() -> None:
        torch.cat(model.generate(cues, [1, 2], steps, bfloat16=True)).square().mean().backward()

    task.zero_grad()
    fixed = torch.cuda.memory_allocated() + sum(weight.nbytes for weight in model.parameters())
    return measure(run, model.device)[1] - fixed / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="small models and clips, for a CPU")
    tiny = parser.parse_args().tiny
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    on_gpu, seconds, say = device.type == "cuda", 0.5 if tiny else 8, partial(print, flush=True)
    if not (on_gpu or tiny):
        parser.error("the full size needs a GPU; try --tiny")
    torch.manual_seed(0)
    with device:
        task = build(tiny)
    # Prompts of unequal length, so that attention is masked as it is in a real batch.
    pairs = [
        SpeechPair(utterance(seconds, device), utterance(seconds * share, device), seed)
        for seed, share in enumerate((1, 0.75))
    ]
    size = sum(weight.numel() for weight in task.synthesiser.parameters())
    say(f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}")
    say(f"{size:,} parameters; 2 clips of {seconds} s, prompts of {seconds} and {0.75 * seconds} s")

    optimisers = task.configure_optimizers()

    def ours(steps: int) -> None:
        task.steps = steps
        task.update(pairs, *optimisers)

    ours(2)  # warms up, and makes the optimisers' state
    our_time, peak = measure(partial(ours, STEPS), device)
    kept = gradient(task)
    say(f"ours: {our_time:.2f} s an update")
    if on_gpu:
        reserved = torch.cuda.max_memory_reserved() / 1e9
        say(f"peak memory: {peak:.1f} GB allocated, {reserved:.1f} GB reserved (limit: 40)")
        few, many = (sampler_memory(task, pairs, steps) for steps in (FEW_STEPS, STEPS))
        say(f"sampler's memory: {few:.2f} GB at {FEW_STEPS} steps, {many:.2f} GB at {STEPS}")
        say(f"memory ratio: {many / few:.3f} (limit: 1.3)")

    task.precision = "float32"
    ours(2)
    exact = gradient(task)
    optimisers = [
        AdamW(model.parameters(), 0.0) for model in (task.synthesiser, task.discriminators)
    ]
    plain_update(task, pairs, optimisers, 2)  # warms up too
    say(f"gradient cosine, ours in float32, 2 steps: {cosine(exact, gradient(task)):.6f}")
    plain_time, _ = measure(partial(plain_update, task, pairs, optimisers, STEPS), device)
    say(f"plain: {plain_time:.2f} s an update")
    say(f"gradient cosine, ours as timed, {STEPS} steps: {cosine(kept, gradient(task)):.6f}")
    say(f"speed-up: {plain_time / our_time:.2f}x (target on a GPU: 2)")


if __name__ == "__main__":
    main()
