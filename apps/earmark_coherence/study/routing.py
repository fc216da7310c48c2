"""Gates that give each clip its own weights for the experts."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from earmark_coherence.detectors import probabilities
from earmark_coherence.domain import Domain
from earmark_coherence.expert import Scaling
from earmark_coherence.fitting import Fit
from earmark_coherence.statistics import Floats

_CLIP = 5.0  # interquartile ranges; some of the ratios have no bound
_EVEN_SHARE = 0.1  # so that a gate can reach an expert whose fixed weight is zero


class Router:
    """A softmax over the experts, linear in the scaled features."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.scaling = Scaling.fit(np.concatenate([source.features for source in fit.sources]))

    def inputs(self, domain: Domain) -> Floats:
        return self.scaling(domain.features).clip(-_CLIP, _CLIP)

    def weights(self, domain: Domain) -> Floats:
        raise NotImplementedError

    def probability(self, domain: Domain) -> Floats:
        return np.vecdot(self.weights(domain), probabilities(self.fit.experts, domain.features))


class ByLikeness(Router):
    """Trusts the experts whose training data a clip resembles. It needs no target labels."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        inputs = [self.inputs(source) for source in fit.sources]
        origins = np.repeat(np.arange(len(inputs)), [len(rows) for rows in inputs])
        self.gate = LogisticRegression(class_weight="balanced", max_iter=1000)
        self.gate.fit(np.concatenate(inputs), origins)

    def weights(self, domain: Domain) -> Floats:
        return self.gate.predict_proba(self.inputs(domain))


class ByMerit(Router):
    """Starts from the fixed weights, and learns from the hold-out where each expert is right."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        inputs, each = self.inputs(fit.held), probabilities(fit.experts, fit.held.features)
        right = np.where(fit.held.is_spoof[:, None], each, 1 - each)
        self.prior = np.log(fit.mixture.weights + _EVEN_SHARE / len(fit.experts))

        def loss(flat: Floats) -> tuple[float, Floats]:
            gate = softmax(self.prior + inputs @ flat.reshape(inputs.shape[1], -1), axis=1)
            likelihood = np.vecdot(gate, right)[:, None]
            gradient = inputs.T @ (gate - gate * right / likelihood)
            return flat @ flat / 2 - np.log(likelihood).sum(), flat + gradient.ravel()

        start = np.zeros(inputs.shape[1] * len(fit.experts))
        best = minimize(loss, start, jac=True, method="L-BFGS-B").x
        self.slopes = best.reshape(inputs.shape[1], -1)

    def weights(self, domain: Domain) -> Floats:
        return softmax(self.prior + self.inputs(domain) @ self.slopes, axis=1)
