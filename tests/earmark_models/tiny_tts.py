"""Tiny TTS models, and the inputs of the fixtures upstream/{f5-*,bigvgan*,vocos,discriminators}."""

import torch

from earmark_models.tts.f5 import F5TTS
from tests.factories import faked, noise

F5 = {"width": 32, "depth": 2, "heads": 2, "text_width": 16, "text_depth": 2}
# The text, the prompt's transcript, the prompt (one is quiet, one loud), and the seed.
REQUESTS = [
    ("It's (very) fine; naïve.", "Some call me", faked(noise(0.45, 1), level=0.02), 1234),
    ("Yes", "No, sir.", 3 * faked(noise(0.3, 2)), 42),
]
SPEECH = torch.from_numpy(faked(noise(0.256, 3), 0.1))  # 4096 samples


def random_f5(variant="v1", **settings):
    """A new DiT gives only zeros, so this one has random weights throughout."""
    torch.manual_seed(0)
    model = F5TTS(variant, **{**F5, **settings})
    for weight in model.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.1)
    return model


def thinned(tensor, count=60):
    values = tensor.detach().flatten()
    return values[torch.linspace(0, len(values) - 1, count).long()]
