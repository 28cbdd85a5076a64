"""Trains with the `rbms` package, in its own environment: rbms_fit.py CASES.npy HIDDEN RATE FOLDER.

For each number on standard input it goes on to that many updates, saves the RBM and prints the time so far.
The loop is that of `rbms.training.pcd.train`, less the HDF5 file that it rewrites after every update.
"""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from rbms.bernoulli_bernoulli.classes import BBRBM
from rbms.training.pcd import fit_batch_pcd

BATCH = 100

cases, hidden, rate, folder = torch.from_numpy(np.load(sys.argv[1])), *sys.argv[2:]
torch.manual_seed(0)
torch.set_num_threads(1)
rbm = BBRBM.init_parameters(int(hidden), SimpleNamespace(data=cases), torch.device("cpu"), torch.float32)
rbm.init_grad()
chains, ones = rbm.init_chains(BATCH), torch.ones(BATCH)
optimiser = torch.optim.SGD(rbm.parameters(), lr=float(rate), maximize=True)
done, seconds = 0, 0.0
with torch.no_grad():
    for _ in range(20):  # TorchScript compiles on the first calls
        fit_batch_pcd((cases[:BATCH], ones), chains, rbm, gibbs_steps=1, beta=1.0)
    for line in sys.stdin:
        started = time.perf_counter()
        for _ in range(done, int(line)):
            optimiser.zero_grad(set_to_none=False)
            batch = cases[torch.randint(len(cases), (BATCH,))]
            chains, _ = fit_batch_pcd((batch, ones), chains, rbm, gibbs_steps=1, beta=1.0)
            optimiser.step()
        done, seconds = int(line), seconds + time.perf_counter() - started
        np.savez(Path(folder) / "rbm.npz", rbm.weight_matrix.T.numpy(), rbm.vbias.numpy(), rbm.hbias.numpy())
        print(seconds, flush=True)
