"""A shortblock modem as the mapper and demapper of a Sionna link with a 5G LDPC code.

python examples/sionna_link.py [MODEM]
"""

import sys

import torch
from sionna.phy.channel import AWGN
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from sionna.phy.mapping import BinarySource
from sionna.phy.utils import compute_ber, ebnodb2no

import shortblock as sb
from shortblock.export.sionna_blocks import SionnaDemapper, SionnaMapper


class Link(torch.nn.Module):
    """Called as Sionna's `sim_ber` calls a model: it returns the bits sent and those decided."""

    def __init__(self, source: str, codewords: int = 48) -> None:
        super().__init__()
        self.modem = sb.load(source, channel="awgn")
        coded_bits = codewords * self.modem.k
        self.source, self.channel = BinarySource(), AWGN()
        self.encoder = LDPC5GEncoder(coded_bits // 2, coded_bits)
        self.decoder = LDPC5GDecoder(self.encoder)
        self.mapper, self.demapper = SionnaMapper(self.modem), SionnaDemapper(self.modem)

    def forward(self, batch_size: int, ebno_db: float) -> tuple[torch.Tensor, torch.Tensor]:
        # Sionna wants a whole number of bits a symbol, so the n uses are charged to the rate.
        no = ebnodb2no(ebno_db, self.modem.k, self.encoder.coderate / self.modem.n)
        bits = self.source([batch_size, self.encoder.k])
        y = self.channel(self.mapper(self.encoder(bits)), no)
        return bits, self.decoder(self.demapper(y, no))


if __name__ == "__main__":
    link = Link(sys.argv[1] if len(sys.argv) > 1 else "qpsk+hamming")
    for ebno_db in (1.0, 2.0, 3.0, 4.0):
        print(f"Eb/N0 {ebno_db:g} dB: BER {compute_ber(*link(500, ebno_db)):.2e}")
