"""Fit the classifier on drawn networks and write the weights that the package ships.

    python training/fit.py        # needs PyTorch

The model here is the differentiable twin of ``motewatch.diagnosis.layers``.
"""

import argparse
from pathlib import Path

import numba
import numpy as np
import torch
from examples import draw_example
from mishaps import CLASSES
from torch import nn

from motewatch.diagnosis.evidence import WIDTH
from motewatch.diagnosis.layers import HIDDEN, MEMORY

DIRECTIONS = (1, 1, -1, -1)
BATCH, LENGTH = 12, 1024
WEIGHTS = Path(__file__).parents[1] / "src/motewatch/diagnosis/classifier.npz"


@numba.njit(fastmath=True, error_model="numpy")
def recall(inputs, kept, direction, gates, states):
    for row in range(len(inputs)):
        state = np.zeros(MEMORY, np.float32)
        for step in range(inputs.shape[1]):
            t = step if direction > 0 else inputs.shape[1] - 1 - step
            given, gate, out, keep = inputs[row, t], gates[row, t], states[row, t], kept[row, t]
            for k in range(len(gate)):
                odds = max(np.float32(1) + given[k] * np.float32(1 / 16), np.float32(0.1))
                odds = min(odds, np.float32(3)) ** 16
                gate[k] = odds / (np.float32(1) + odds)
                state[k] = keep * state[k] * (np.float32(1) - gate[k]) + gate[k] * given[MEMORY + k]
                out[k] = state[k]


@numba.njit(fastmath=True, error_model="numpy")
def recall_slopes(inputs, kept, direction, gates, states, upstream, slopes):
    for row in range(len(inputs)):
        carried = np.zeros(MEMORY, np.float32)
        for step in range(inputs.shape[1] - 1, -1, -1):
            t = step if direction > 0 else inputs.shape[1] - 1 - step
            given, gate, out, above = (
                inputs[row, t],
                gates[row, t],
                slopes[row, t],
                upstream[row, t],
            )
            keep = kept[row, t] if step else np.float32(0)
            before = states[row, t - direction if step else t]
            for k in range(len(gate)):
                slope, shut = carried[k] + above[k], np.float32(1) - gate[k]
                base = max(np.float32(1) + given[k] * np.float32(1 / 16), np.float32(0.1))
                out[k] = slope * (given[MEMORY + k] - keep * before[k]) * gate[k] * shut / base
                out[MEMORY + k] = slope * gate[k]
                carried[k] = slope * keep * shut


class Recall(torch.autograd.Function):
    """A gated running memory along time."""

    @staticmethod
    def forward(context, inputs, kept, direction):
        gates, states = (np.empty((*inputs.shape[:2], MEMORY), np.float32) for _ in range(2))
        context.saved = inputs.detach().numpy(), kept, direction, gates, states
        recall(*context.saved)
        return torch.from_numpy(states)

    @staticmethod
    def backward(context, upstream):
        slopes = np.empty_like(context.saved[0])
        recall_slopes(*context.saved, upstream.contiguous().numpy(), slopes)
        return torch.from_numpy(slopes), None, None


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter = nn.Linear(WIDTH, HIDDEN)
        self.gates = nn.ModuleList(nn.Linear(HIDDEN, 2 * MEMORY) for _ in DIRECTIONS)
        self.mixes = nn.ModuleList(nn.Linear(HIDDEN + MEMORY, HIDDEN) for _ in DIRECTIONS)
        self.leave = nn.Linear(HIDDEN, len(CLASSES))
        for layer in self.gates:  # Start with memories from one reading to hundreds.
            layer.bias.data[:MEMORY] = torch.linspace(1, -5, MEMORY)

    def forward(self, rows, begins, ends):
        hidden = self.enter(rows).relu()
        for direction, gate, mix in zip(DIRECTIONS, self.gates, self.mixes, strict=True):
            kept = (~(begins if direction > 0 else ends)).astype(np.float32)
            memory = Recall.apply(gate(hidden), kept, direction)
            mixed = mix(torch.cat([hidden, memory], dim=-1))
            hidden = hidden + mixed.relu()
        return self.leave(hidden)

    def arrays(self):
        """Each layer as one matrix, inputs by outputs, with the bias as its last row."""

        def matrix(layer):
            return torch.cat([layer.weight.T, layer.bias[None]]).detach().numpy()

        return {
            "enter": matrix(self.enter),
            "gates": np.stack([matrix(layer) for layer in self.gates]),
            "mixes": np.stack([matrix(layer) for layer in self.mixes]),
            "leave": matrix(self.leave),
        }


def draw_batch(rng, examples):
    rows, labels, weights, begins = examples
    at = rng.integers(len(rows) - LENGTH - 1, size=(BATCH, 1)) + np.arange(LENGTH)
    ends, weights, batch = begins[at + 1], weights[at], torch.from_numpy(rows[at]).float()
    # A monitor sees only a few readings ahead, so cut the view back in the rows made for it.
    live = (rows[at, -1] > 0) & (rng.random((BATCH, 1)) < 0.8)
    ahead = -np.arange(1, LENGTH + 1) % rng.integers(8, 20, (BATCH, 1))
    ends |= live & (ahead == 0)
    weights[live & (ahead < 3)] *= 0.2
    return batch, torch.from_numpy(labels[at]).long(), torch.from_numpy(weights), begins[at], ends


def loss_of(logits, labels, weights):
    """Whether a reading is wrong matters most; its kind comes second."""
    logs = logits.transpose(1, 2).contiguous().log_softmax(1)
    exact = -logs.gather(1, labels[:, None])[:, 0]
    wrong = logs[:, 2:].exp().sum(1).clamp(1e-6, 1 - 1e-6)
    either = nn.functional.binary_cross_entropy(wrong, (labels >= 2).float(), reduction="none")
    return (weights * (0.5 * exact + either)).mean()


def fit(examples, steps):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    rng, model = np.random.default_rng(0), Classifier()
    matrices = [p for name, p in model.named_parameters() if p.ndim == 2 and "leave" not in name]
    others = [p for p in model.parameters() if all(p is not matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(matrices, lr=0.004, weight_decay=0.02),
        torch.optim.AdamW(others, lr=0.002, weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda step: min(step / 100, 1 - step / steps))
        for o in optimisers
    ]
    recent = []
    for step in range(1, steps + 1):
        rows, labels, weights, begins, ends = draw_batch(rng, examples)
        loss = loss_of(model(rows, begins, ends), labels, weights)
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for stepper in (*optimisers, *schedules):
            stepper.step()
        recent.append(loss.item())
        if step % (steps // 5) == 0:
            print(f"step {step}: loss {np.mean(recent[-1000:]):.4f}", flush=True)
    return model


def draw_examples(networks):
    drawn = [draw_example(seed) for seed in range(networks)]
    return [np.concatenate(column) for column in zip(*drawn, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=3000)
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model = fit(draw_examples(arguments.networks), arguments.steps)
    np.savez(arguments.out, **model.arrays())


if __name__ == "__main__":
    main()
