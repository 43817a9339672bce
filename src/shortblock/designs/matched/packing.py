"""A search for codewords that lie far apart, from many starts at once.

Codewords repel each other with the Riesz energy Σ separation^−p. A small p lets them flow past
one another, and a large p sees only the nearest pair, so p is annealed upwards. Random starts
go first, with noise. Constructed ones join once it is too cold to melt them, and then the pool
is culled twice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from shortblock.core.channel import Level
from shortblock.core.labels import bits_of_table, label_table, to_index
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator
from shortblock.designs.matched.separation import is_per_use, separation_on
from shortblock.designs.matched.starts import constructed_starts, random_starts, rotated, stand_in
from shortblock.modems.table import CodebookModem
from shortblock.modulation.power import Constraint
from shortblock.modulation.relabel import relabel
from shortblock.training.end_to_end import epochs_of
from shortblock.training.loop import fit
from shortblock.training.trainer import Task, Trainer
from shortblock.training.validation import Validation

PACKING_RATE = 0.1
# The shares of the run after which constructed starts join, and the pool is culled.
_JOIN, _CULLS = 0.3, (0.45, 0.7)
# Pairs that one start looks at in one step. A larger codebook takes a random few of its rows.
_PAIRS = 2**19


@dataclass(frozen=True)
class Goal:
    constraint: Constraint
    sharpness: float
    """The last p. For an error rate, it is how fast a pair's errors fall with its separation."""
    noise: float
    """N0, with the error of the channel estimates."""
    by_distance: bool
    """Whether the best codebook is that of the largest least separation, or of least energy."""
    by_bits: bool
    """Whether a pair counts once for each bit in which its labels differ."""
    keep_labels: bool
    restarts: int
    steps: int
    learning_rate: float = PACKING_RATE


class Packing(Trainer[int]):
    """Moves fluid (random) and solid (constructed or given) starts towards a `Goal`.

    The result is never worse than the best solid start. The loss that it reports is the
    reciprocal of the least separation, which on awgn is the normalised second moment.
    """

    def __init__(self, k: int, n: int, task: Task, levels: list[Level], goal: Goal) -> None:
        self.task, self.levels, self.goal = task, levels, goal
        self.separation = separation_on(task.channel.link)
        self.modem = CodebookModem(k, n).for_link(task.channel.link).to(task.device)
        self.modem.codebook.copy_(stand_in(k, n))
        self.epochs, self.steps_per_epoch = epochs_of(goal.steps)
        self.done = 0

    def found(self, *, validated: bool = True) -> Modem:
        """Run the whole search, as the first stage of another trainer."""
        if not validated:
            self.epochs, self.steps_per_epoch = 1, self.goal.steps
        self.prepare()
        return fit(self)

    def prepare(self) -> None:
        task, (fluid, solid) = self.task, self._starts()
        starts = self._powered(torch.cat([fluid, solid]).to(task.device))
        _, words, n, _ = starts.shape
        self.solid = starts[len(fluid) :].clone()
        # Symmetry makes many a constructed code a saddle, which descent would never leave.
        generator = keyed_generator("jitter", task.seed, device=task.device)
        self.spacing = 2 * math.sqrt(n) * words ** (-0.5 / n) / math.sqrt(2 * n)
        self.pool = nn.Parameter(starts + 0.01 * self.spacing * _normal(starts, generator))
        signs = 2 * label_table(bits_of_table(words), task.device) - 1
        self.signs = signs.repeat(len(starts), 1, 1)
        self.alive = torch.arange(len(fluid) or len(starts), device=task.device)
        self.first_share = 0.0 if len(fluid) else _JOIN
        self._show(starts[0], signs)

    def batches(self, generator: torch.Generator) -> Iterator[int]:
        for _ in range(self.steps_per_epoch):
            before, after = (self._share((self.done + at) / self.goal.steps) for at in (0, 1))
            if before <= _JOIN < after:
                self.alive = torch.arange(len(self.pool), device=self.pool.device)
                if self.goal.by_bits:
                    self.signs = self._relabelled(self._powered(self.pool), self.signs, generator)
            for cull in _CULLS:
                if before <= cull < after:
                    self._cull(self._sharpness(before))
            if before < _JOIN:
                heat = 0.08 * self.spacing * (1 - before / _JOIN)
                shaken = self.pool.data[self.alive]
                self.pool.data[self.alive] = self._powered(
                    shaken + heat * _normal(shaken, generator)
                )
            yield self.done
            self.done += 1

    def loss(self, batch: int, generator: torch.Generator) -> Tensor:
        share = self._share(batch / self.goal.steps)
        points, signs = self._powered(self.pool[self.alive]), self.signs[self.alive]
        rows = torch.arange(points.shape[1], device=points.device)
        if (count := self._row_count()) < len(rows):
            rows = torch.randperm(len(rows), generator=generator, device=rows.device)[:count]
        # More noise lowers the walls that a product distance raises between rotations.
        noise = self.goal.noise ** min(share / _JOIN, 1) if self.goal.noise < 1 else self.goal.noise
        apart = self.separation(points[:, rows], points, noise)
        with torch.no_grad():
            sharpness = self._sharpness(share)
            terms, least, gaps = self._terms(apart, rows, signs, sharpness)
            totals = terms.sum((1, 2))
            leader = (totals.log() / sharpness - least.log()).argmin(0, keepdim=True)
            self._show(points[leader][0], signs[leader][0])
            # The gradient of ln(energy)/p, written out: autograd would take twice as long.
            pull = terms.div_(gaps).div_(-totals[:, None, None])
        surrogate = torch.dot(pull.flatten(), apart.flatten())
        return 1 / least[leader][0] + (surrogate - surrogate.detach())

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.goal.learning_rate * self.spacing
        return torch.optim.Adam([self.pool], rate, (0.9, 0.99), fused=True)

    def rate_factor(self, progress: float) -> float:
        share = self._share(progress)
        return min(1.0, 8 / self._sharpness(share)) * min(1.0, 0.02 + (1 - share) / 0.15)

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        points = torch.view_as_real(modem.codebook)
        loss = math.exp(self._cost(points, self.signs[0], math.inf))
        return replace(super().validate(modem, generator), loss=loss)

    @torch.no_grad()
    def finish(self) -> Modem:
        points = torch.cat([self._powered(self.pool[self.alive]), self.solid])
        plain = 2 * label_table(self.modem.k, points.device) - 1
        signs = [*self.signs[self.alive], *[plain] * len(self.solid)]
        sharpness = math.inf if self.goal.by_distance else self.goal.sharpness
        best = min(range(len(points)), key=lambda at: self._cost(points[at], signs[at], sharpness))
        generator = keyed_generator("labels", self.task.seed, device=points.device)
        self._show(points[best], self._relabelled(points[[best]], signs[best][None], generator)[0])
        return self.modem

    def _starts(self) -> tuple[Tensor, Tensor]:
        """The fluid and the solid ones, `[starts, 2**k, n, 2]`."""
        task, goal, k, n = self.task, self.goal, self.modem.k, self.modem.n
        generator = keyed_generator("starts", task.seed)
        fluid = random_starts(goal.restarts, k, n, generator)
        if task.start is not None:
            return fluid, torch.view_as_real(task.start.codebook.detach().cpu())[None]
        solid = constructed_starts(k, n, goal.constraint, generator)
        if is_per_use(task.channel.link) and not goal.constraint.real:
            solid = rotated(solid.repeat(max(goal.restarts // 8, 1), 1, 1, 1), generator)
        return fluid, solid

    def _share(self, progress: float) -> float:
        """Where the schedule stands. With no random starts, it skips their part."""
        return self.first_share + (1 - self.first_share) * progress

    def _sharpness(self, share: float) -> float:
        last = self.goal.sharpness
        if share < _JOIN:
            return min(last, 3 * 4 ** (share / _JOIN))
        first = min(last, 12.0)
        return float(first * (last / first) ** ((share - _JOIN) / (1 - _JOIN)))

    def _powered(self, points: Tensor) -> Tensor:
        return torch.view_as_real(self.goal.constraint.applied(torch.view_as_complex(points)))

    def _row_count(self) -> int:
        _, words, n, _ = self.pool.shape
        tables = n if is_per_use(self.task.channel.link) else 1
        return max(_PAIRS // (words * tables), 32)

    def _terms(
        self, apart: Tensor, rows: Tensor, signs: Tensor | None, sharpness: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each pair's energy over that of the nearest; the least separation; and them all."""
        gaps = apart.clamp_min(1e-9)
        gaps.scatter_(2, rows[:, None].expand(len(gaps), -1, 1), torch.inf)
        least = gaps.amin((1, 2))
        # The floor keeps subnormal numbers, which are slow, out of what follows.
        terms = (gaps / least[:, None, None]).log2_().mul_(-sharpness).clamp_min_(-50).exp2_()
        if self.goal.by_bits and signs is not None:
            terms *= (signs[:, rows] @ signs.mT).neg_().add_(signs.shape[2])
        return terms, least, gaps

    def _tiles(self, points: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The separations `[1, rows, 2**k]` of one codebook, some rows at a time."""
        for rows in torch.arange(len(points), device=points.device).split(self._row_count()):
            yield (
                self.separation(points[rows].double(), points.double(), self.goal.noise)[None],
                rows,
            )

    @torch.no_grad()
    def _cost(self, points: Tensor, signs: Tensor, sharpness: float) -> float:
        """ln(energy)/p, which at p = ∞ is minus the logarithm of the least separation."""
        p = min(sharpness, 1e6)
        parts = (
            self._terms(apart, rows, signs[None], p)[:2] for apart, rows in self._tiles(points)
        )
        logs = torch.cat([terms.sum().log() - p * least.log() for terms, least in parts])
        return float(logs.logsumexp(0)) / p

    @torch.no_grad()
    def _cull(self, sharpness: float) -> None:
        costs = [
            self._cost(self._powered(self.pool[at]), self.signs[at], sharpness) for at in self.alive
        ]
        self.alive = self.alive[torch.tensor(costs).argsort()[: math.ceil(len(costs) / 4)].tolist()]

    @torch.no_grad()
    def _relabelled(self, pool: Tensor, signs: Tensor, generator: torch.Generator) -> Tensor:
        if self.goal.keep_labels:
            return signs
        rows = torch.arange(pool.shape[1], device=pool.device)
        apart = torch.stack(
            [torch.cat([tile[0].float() for tile, _ in self._tiles(points)]) for points in pool]
        )
        confusion, _, _ = self._terms(apart, rows, None, min(self.goal.sharpness, 8))
        confusion.diagonal(0, 1, 2).zero_()
        return relabel(confusion, signs, generator)

    def _show(self, points: Tensor, signs: Tensor) -> None:
        """Make `modem` this codebook."""
        torch.view_as_real(self.modem.codebook)[to_index(signs > 0)] = points.detach()


def _normal(like: Tensor, generator: torch.Generator) -> Tensor:
    return torch.empty_like(like).normal_(generator=generator)
