"""The textbook schemes that a code of k bits in n uses starts from, and must not lose to."""

from collections.abc import Iterator
from contextlib import suppress

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.designs.matched.model import MAX_LEARNED_BITS
from shortblock.designs.matched.tail_biting import Layout, TailBitingModem
from shortblock.modems.checks import evaluating
from shortblock.modems.loading import load
from shortblock.modems.table import MAX_USES, CodebookModem
from shortblock.modulation.power import Constraint
from shortblock.modulation.textbook import SCHEMES
from shortblock.modulation.uncoded import MAX_SYMBOL_BITS, gray_points

BEST_MEMORY = 8
_WIDTHS = (1, 2, 3, 4, 6, 8)
# Outside these rates, a code does better on the next smaller or larger constellation.
_RATES = (0.4, 0.88)
_BLOCK_CODES = ("ebch", "rm", "small")


def textbook_schemes(k: int, n: int, link: Link, limits: Constraint) -> list[Modem]:
    """Those that keep to `limits`, each under the strongest receiver that it can have."""
    schemes: list[Modem] = [*trellis_starts(k, n, link, limits), *_block_codes(k, n, link, limits)]
    listed = n <= MAX_USES and k <= (MAX_TABLE_BITS if link.has_loop else MAX_LEARNED_BITS)
    return [CodebookModem.from_modem(each, None) if listed else each for each in schemes]


def trellis_starts(
    k: int, n: int, link: Link, limits: Constraint, memory: int | None = None
) -> list[TailBitingModem]:
    """Uncoded symbols and tail-biting codes, with pilots where there is no CSI.

    With a `memory`, only the codes of that memory.
    """
    starts = []
    for layout in _layouts(k, n, link, limits, memory):
        # Some punctured codes, and those with more memory than bits, lose words.
        with suppress(InputError):
            modem = TailBitingModem(k, n, vars(layout))
            modem.name = _name(modem)
            starts.append(modem.requires_grad_(False).eval())
    fitting = [start for start in starts if keeps_to(start, limits)]
    # Of two uncoded layouts, the one whose silent uses show the echo is the better, if allowed.
    uncoded = [start for start in fitting if not start.layout.memory]
    return [*uncoded[-1:], *(start for start in fitting if start.layout.memory)]


def keeps_to(modem: Modem, limits: Constraint) -> bool:
    """Whether a sample of the codewords of `modem` does."""
    with evaluating(modem):
        bits = random_bits((1024, modem.k), keyed_generator("limits", device=modem.device))
        return limits.holds(modem.encode(bits))


def _layouts(
    k: int, n: int, link: Link, limits: Constraint, memory: int | None
) -> Iterator[Layout]:
    # The lower the rate, the more noise each pilot meets at the SNR that the code needs.
    pilots = max(min(-(-2 * n // k), n // 4), 1) if _is_blind(link) else 0
    uses, least = n - pilots, 1 if limits.real else 2
    if k > MAX_SYMBOL_BITS * uses or (pilots and link.fading == "use"):
        return
    if memory is None:
        for width in dict.fromkeys(
            [-(-k // uses), max(-(-k // uses), least if link.has_loop else 1)]
        ):
            yield Layout(_family(width, limits), width, pilots=pilots)
    rates = {width: k / (width * uses) for width in _WIDTHS if width >= least}
    for width, rate in rates.items():
        if rate <= _RATES[1] and (rate >= _RATES[0] or width == least):
            held = memory or min(BEST_MEMORY, max(k // 2, 2))
            yield Layout(_family(width, limits), width, held, pilots)


def _is_blind(link: Link) -> bool:
    """Whether each block must settle the phase. A frame has pilots of its own."""
    return link.csi == "none" and link.channel != "awgn" and not link.coherence


def _family(width: int, limits: Constraint) -> str:
    if limits.real:
        return "pam"
    return "qam" if limits.holds(gray_points(width, "qam")[:, None]) else "psk"


def _name(modem: TailBitingModem) -> str:
    """As `load` would spell it, where it has such a scheme."""
    layout, fresh = modem.layout, modem.trellis.fresh[modem.layout.pilots :]
    family = "psk" if layout.width == 3 and layout.family == "qam" else layout.family
    name = {1: "bpsk", 2: "qpsk"}.get(layout.width) if family != "pam" else None
    name = name or f"{2**layout.width}{family}"
    if layout.memory:
        name += f"+tbcc-{layout.width * len(fresh)}-{modem.k}-m{layout.memory}"
    else:
        silent = fresh.count(0)
        name = f"{len(fresh) - silent}x{name}" + f"+{silent}silent" * bool(silent)
    return name + f"+{layout.pilots}pilots" * bool(layout.pilots)


def _block_codes(k: int, n: int, link: Link, limits: Constraint) -> list[Modem]:
    """Hamming's, Golay's and the best other built-in code of just this size, if there is one."""
    names = [
        name
        for name, scheme in SCHEMES.items()
        if scheme.coded and (4 * scheme.bits_per_symbol, 7 + scheme.differential) == (k, n)
    ]
    modulation, length = ("bpsk", n) if limits.real else ("qpsk", 2 * n)
    codes = ["golay"] if (length, k) == (24, 12) else [f"{c}-{length}-{k}" for c in _BLOCK_CODES]
    found = [load(name) for name in names]
    for code in codes if length >= 16 else []:
        with suppress(InputError):
            found.append(load(f"{modulation}+{code}"))
            break
    return [each for each in found if each.coherent != _is_blind(link) and keeps_to(each, limits)]
