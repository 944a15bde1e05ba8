"""Microseconds for one training step in PyTorch: step_time.py BATCH WIDTH..."""

import itertools
import statistics
import sys
import time

import torch


def median_step(batch: int, widths: list[int], *, fused: bool) -> float:
    layers: list[torch.nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.ReLU(inplace=True)]
    net = torch.nn.Sequential(*layers[:-1])
    adam = torch.optim.Adam(net.parameters(), fused=fused)
    given, wanted = (2 * torch.rand(batch, width) - 1 for width in (widths[0], widths[-1]))
    times = []
    for _ in range(600):
        start = time.perf_counter()
        adam.zero_grad()
        torch.nn.functional.mse_loss(net(given), wanted).backward()
        adam.step()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


if __name__ == "__main__":
    torch.set_num_threads(1)
    size, *shape = map(int, sys.argv[1:])
    # The faster of its two kinds of Adam.
    print(round(min(median_step(size, shape, fused=fused) for fused in (False, True))))
