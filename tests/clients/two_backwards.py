"""A second thread starts a backward pass while the first is held up on the autograd thread."""

import threading
import time

import torch

x = torch.ones(8, device="cuda", requires_grad=True)
gradient = torch.ones(8, device="cuda")
first = torch.nn.functional.gelu(x) * 2
second = torch.tanh(x)


def other_pass():
    second.backward(gradient)  # site: other


other = threading.Thread(target=other_pass, daemon=True)


def hold_up(_):
    other.start()
    time.sleep(1)


first.register_hook(hold_up)
first.backward(gradient)
