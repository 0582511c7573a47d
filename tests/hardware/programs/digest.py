"""How the workloads print their results, so that two runs can be compared to the bit."""

import hashlib


def show(name, array):
    print(name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()[:16], flush=True)
