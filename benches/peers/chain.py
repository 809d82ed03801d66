"""Five operations in eager PyTorch, into a buffer that is allocated once.

The exchange is the one that `src/bin/gpu-table/peer.rs` describes.
"""

import struct
import sys


def send(message):
    sys.stdout.buffer.write(struct.pack("<Q", len(message)))
    sys.stdout.buffer.write(message)
    sys.stdout.buffer.flush()


def receive():
    """The end of the input is the request to stop."""
    header = sys.stdin.buffer.read(8)
    if not header:
        sys.exit()
    return bytearray(sys.stdin.buffer.read(*struct.unpack("<Q", header)))


def give_up(obstacle):
    send(obstacle.encode())
    sys.exit()


def main(card):
    try:
        import torch
    except ImportError:
        give_up("PyTorch is not installed")
    names = [torch.cuda.get_device_name(k) for k in range(torch.cuda.device_count())]
    if len(names) != 1 and card not in names:
        give_up(f"PyTorch has no CUDA card named {card}")
    torch.cuda.set_device(names.index(card) if card in names else 0)
    send(b"")

    message = receive()
    on_host = torch.frombuffer(message, dtype=torch.float32)
    x = on_host.cuda()
    out = torch.empty_like(x)

    def chain():
        torch.mul(x, 1.5, out=out).add_(0.25).mul_(out).sub_(0.03125).clamp_min_(0.5)

    chain()
    on_host.copy_(out)
    send(message)

    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    while True:
        (runs,) = struct.unpack("<Q", receive())
        # The card spins while Python queues every run, so Python's own time is left out.
        torch.cuda._sleep(10_000_000)
        chain()
        start.record()
        for _ in range(runs):
            chain()
        end.record()
        end.synchronize()
        send(struct.pack("<d", start.elapsed_time(end) / 1e3))


main(sys.argv[1])
