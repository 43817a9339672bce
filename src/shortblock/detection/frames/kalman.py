"""The Kalman filter and smoother of a frame, compiled by Numba. `model.py` has the equations.

Arrays hold lanes, and their first axis is the group of frames. The state shifts by one place a
step, so a step costs O(size²). Work arrays have one place more than the state: where the state
holds no symbols, `source` points there.
"""

# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"

from numba import njit

from shortblock.detection.frames.lanes import conj, constant, inverse, real

_compiled = njit(cache=True, nogil=True, error_model="numpy")
# Lanes cannot be handed back to Python.
_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


@_compiled
def fit(shape, frames, work, gram):
    """Add the products of the innovation and its derivatives, over its variance, to `gram`.

    Its lower triangle then holds the misfit, the gradient and the Gauss-Newton Hessian. The
    derivatives are by the feedback taps, then by the output taps, with the Kalman gain held fixed.
    """
    for g in range(len(gram)):
        _forward(shape, _group(frames, g), work, gram[g], gram.shape[2])


@_compiled
def smooth(shape, frames, work, starts, blocks, own, moments):
    """Fill in the likelihood of the blocks at `starts`, and the other sums of `Equalised`."""
    for g in range(len(blocks)):
        group = _group(frames, g)
        _forward(shape, group, work, work[0], 0)
        _backward(shape, group, work, starts, blocks[g], own[g], moments[g])


@_inner
def _group(frames, g):
    feedback, outputs, noises, spread, y, mean, variance = frames
    return feedback[g], outputs[g], noises[g], spread[g], y[g], mean[g], variance[g]


@_inner
def _forward(shape, group, work, gram, count):
    """`vectors[0]` is the state's mean, and `vectors[1 + p]` its derivative by parameter p."""
    seen, source, stretch = shape
    feedback, outputs, noises, spread, y, mean, variance = group
    trace, matrix, vectors, row, _ = work
    size, unheard, zero = len(matrix) - 1, len(mean) - len(y), constant(0.0)
    for i in range(size):
        for j in range(size):
            matrix[i, j] = zero
        matrix[i, i] = spread if i < source else constant(1.0)
        for p in range(len(vectors)):
            vectors[p, i] = zero

    for t in range(len(mean)):
        s = t // stretch
        entry = feedback[s, size]
        vectors[0, size] = mean[t]
        for p in range(max(count - 1, 0), -1, -1):
            head = entry * mean[t] if p == 0 else vectors[0, p - 1] if p <= size + 1 else zero
            for i in range(size - 1, -1, -1):
                head += feedback[s, i] * vectors[p, i]
                vectors[p, i + 1] = vectors[p, i]
            vectors[p, 0], vectors[p, source] = head, zero
        vectors[0, source] = mean[t]

        shared = entry * variance[t]
        head = noises[s, 1] + shared * conj(entry)
        for j in range(size):
            total = zero
            for i in range(size):
                total += feedback[s, i] * matrix[i, j]
            row[j] = total
            head += total * conj(feedback[s, j])
        for i in range(size - 1, 0, -1):
            for j in range(size - 1, 0, -1):
                matrix[i, j] = matrix[i - 1, j - 1]
        for j in range(1, size):
            matrix[0, j], matrix[j, 0] = row[j - 1], conj(row[j - 1])
        for j in range(1, size):
            matrix[source, j], matrix[j, source] = zero, zero
        matrix[0, 0], matrix[source, source] = real(head), variance[t]
        matrix[0, source], matrix[source, 0] = shared, conj(shared)

        for r in range(y.shape[1] if t >= unheard else 0):
            for j in range(size):
                total = zero
                for o in range(len(seen)):
                    total += outputs[s, r, o] * matrix[seen[o], j]
                row[j] = total
            total = noises[s, 0]
            for o in range(len(seen)):
                total += row[seen[o]] * conj(outputs[s, r, o])
            precision = inverse(total)
            for i in range(size):
                trace[t, r, i] = gain = precision * conj(row[i])
                for j in range(i):
                    matrix[i, j] -= gain * row[j]
                    matrix[j, i] = conj(matrix[i, j])
                matrix[i, i] -= real(gain * row[i])

            for p in range(max(count - 1, 0), -1, -1):
                tap = p - size - 2 - r * len(seen)
                error = y[t - unheard, r] if p == 0 else zero
                if 0 <= tap < len(seen):
                    error -= vectors[0, seen[tap]]
                for o in range(len(seen)):
                    error -= outputs[s, r, o] * vectors[p, seen[o]]
                for i in range(size):
                    vectors[p, i] += trace[t, r, i] * error
                vectors[p, size] = error
            trace[t, r, size], trace[t, r, size + 1] = precision, vectors[0, size]
            for p in range(count):
                weighted = precision * conj(vectors[p, size])
                for q in range(p + 1):
                    gram[s, p, q] += weighted * vectors[q, size]


@_inner
def _backward(shape, group, work, starts, blocks, own, moments):
    """The disturbance smoother (Durbin and Koopman): `vectors[0]` is its r and `matrix` its N.

    A symbol enters the state along b. With C the covariance of y and H its response to a block,
    bᴴ·r is an entry of Hᴴ·C⁻¹·(y − E y). `vectors[1 + j]` carries N·b back from the block's
    symbol j, for the entries of Hᴴ·C⁻¹·H.
    """
    seen, source, stretch = shape
    feedback, outputs, _, _, y, mean, variance = group
    trace, matrix, vectors, row, block = work
    size, unheard, n = len(matrix) - 1, len(mean) - len(y), len(block)
    zero, half = constant(0.0), constant(0.5)
    for i in range(size + 1):
        for j in range(size + 1):
            matrix[i, j] = zero
        for p in range(len(vectors)):
            vectors[p, i] = zero
    b = len(starts) - 1

    for t in range(len(mean) - 1, -1, -1):
        s = t // stretch
        place = t - starts[b] if b >= 0 and t - starts[b] < n else -1
        # Row 0, and the rows of the block's later symbols.
        later = n - 1 - place if place >= 0 else 0
        for r in range(y.shape[1] - 1 if t >= unheard else -1, -1, -1):
            precision, innovation = trace[t, r, size], trace[t, r, size + 1]
            moments[4] += precision * innovation * conj(innovation)
            moments[5] += precision
            for p in range(later + 1):
                error = precision * innovation if p == 0 else zero
                for i in range(size):
                    error -= conj(trace[t, r, i]) * vectors[p, i]
                for o in range(len(seen)):
                    vectors[p, seen[o]] += conj(outputs[s, r, o]) * error
                if p == 0:
                    moments[0] += error * conj(error)
            for j in range(size):
                total = zero
                for i in range(size):
                    total += matrix[j, i] * trace[t, r, i]
                row[j] = total
                precision += conj(trace[t, r, j]) * total
            moments[1] += precision
            for o in range(len(seen)):
                row[seen[o]] -= half * real(precision) * conj(outputs[s, r, o])
            for o in range(len(seen)):
                for j in range(size):
                    change = row[j] * outputs[s, r, o]
                    matrix[j, seen[o]] -= change
                    matrix[seen[o], j] -= conj(change)
        moments[2] += vectors[0, 0] * conj(vectors[0, 0])
        moments[3] += matrix[0, 0]

        if place >= 0:
            entry = feedback[s, size]
            later += 1
            for i in range(size):
                vectors[later, i] = matrix[i, 0] * entry + matrix[i, source]
            for p in range(later + 1):
                value = conj(entry) * vectors[p, 0] + vectors[p, source]
                block[n - p if p else place, place if p else n] = conj(value) if p else value
            if place == 0:
                _remove_prior(block, mean, variance, t, blocks, own, b)
                b, later = b - 1, 0

        for p in range(later + 1):
            head, vectors[p, source] = vectors[p, 0], zero
            for i in range(size):
                vectors[p, i] = vectors[p, i + 1] + conj(feedback[s, i]) * head
        for j in range(size):
            matrix[source, j], matrix[j, source] = zero, zero
        for j in range(size):
            row[j] = matrix[0, j + 1] + half * real(matrix[0, 0]) * feedback[s, j]
        for i in range(size):
            for j in range(i, size):
                change = conj(feedback[s, i]) * row[j] + conj(row[i]) * feedback[s, j]
                total = matrix[i + 1, j + 1] + change
                matrix[i, j], matrix[j, i] = total, conj(total)


@_inner
def _remove_prior(block, mean, variance, start, blocks, own, b):
    """Take a block's own prior out of C, a symbol at a time, by Sherman and Morrison's formula.

    `block` holds the lower triangle of Hᴴ·C⁻¹·H, and Hᴴ·C⁻¹·(y − E y) in its last column.
    """
    n, one = len(block), constant(1.0)
    for i in range(n):
        own[b, i] = block[i, i] * inverse(one - variance[start + i] * block[i, i])
    for i in range(n):
        share = variance[start + i] * inverse(one - variance[start + i] * block[i, i])
        # Row i of the full matrix waits in the places of h.
        for j in range(n):
            blocks[b, j] = block[i, j] if j <= i else conj(block[j, i])
        last = block[i, n]
        for j in range(n):
            weighted = share * conj(blocks[b, j])
            for k in range(j + 1):
                block[j, k] += weighted * blocks[b, k]
            block[j, n] += weighted * last
    for i in range(n):
        total = block[i, n]
        for j in range(n):
            total += (block[i, j] if j <= i else conj(block[j, i])) * mean[start + j]
        blocks[b, i] = total
        for j in range(i + 1):
            blocks[b, n + i * (i + 1) // 2 + j] = block[i, j]
