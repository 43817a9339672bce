"""The textbook schemes that a code of k bits in n uses must not lose to."""

import torch

from shortblock.core.labels import MAX_TABLE_BITS, label_table, to_index
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.modems.checks import evaluating
from shortblock.modems.loading import load
from shortblock.modems.table import CodebookModem
from shortblock.modulation.power import Constraint
from shortblock.modulation.textbook import SCHEMES
from shortblock.modulation.uncoded import dealt, even_amplitudes, gray_points


def textbook_schemes(k: int, n: int, link: Link, limits: Constraint) -> list[Modem]:
    if k > MAX_TABLE_BITS:
        return []
    pilot = link.csi == "none" and link.channel != "awgn"
    out: list[Modem] = []
    for bits in [b for b in (2, 3, 4, 6, 8) if -(-k // b) <= n - pilot][:1]:
        fresh = (0,) * pilot + dealt(k, n - pilot, -(-k // bits))
        a = even_amplitudes(fresh, "qam")
        if pilot:
            a[0] = a.max()
        words = torch.stack(
            [
                gray_points(b, "qam")[to_index(part)] if b else torch.ones(2**k)
                for b, part in zip(fresh, label_table(k).split(fresh, 1), strict=True)
            ],
            1,
        )
        out.append(CodebookModem.from_codewords(words * a))
        out[-1].name = f"uncoded {2**bits}-point symbols"
    for name, s in SCHEMES.items():
        if (
            s.coded
            and (4 * s.bits_per_symbol, 7 + s.differential) == (k, n)
            and s.differential == pilot
        ):
            out.append(load(name))
    return [m for m in out if keeps_to(m, limits)]


def keeps_to(modem: Modem, limits: Constraint) -> bool:
    with evaluating(modem):
        bits = random_bits((1024, modem.k), keyed_generator("limits", device=modem.device))
        return limits.holds(modem.encode(bits))
