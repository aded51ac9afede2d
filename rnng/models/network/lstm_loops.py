"""`lstm.py` as loops for a CPU, which take a row from its gates to its state in one pass.

Decoding and training share them. The g gate and the cell state are doubled, as they are there.
"""

import numpy as np
from numpy import float32, ndarray

from rnng.backend.compiled import inlined, kernel, put, sigmoid, widened

_ONE, _TWO, _FOUR = float32(1), float32(2), float32(4)


@inlined
def _update(sigmoids: ndarray, previous: ndarray, hidden: ndarray, cell: ndarray) -> None:
    """One row. Each loop writes a single array, since those that may overlap are not vectorised."""
    units = len(sigmoids) // 4
    i, f = sigmoids[:units], sigmoids[units : 2 * units]
    g, o = sigmoids[2 * units : 3 * units], sigmoids[3 * units :]
    for u in range(units):
        i[u] = f[u] * previous[u] + i[u] * (_FOUR * g[u] - _TWO)
    for u in range(units):
        cell[u] = i[u]
    for u in range(units):
        put(hidden, u, o[u] * (_TWO * sigmoid(i[u]) - _ONE))


@inlined
def _row(table: ndarray, places: ndarray, row: int) -> ndarray:
    """Without places, the table's rows are in order."""
    return table[places[row] if len(places) else row]


@kernel
def decoding_step(
    inputs: ndarray,
    input_places: ndarray,
    recurrent: ndarray,
    recurrent_places: ndarray,
    previous: ndarray,
    previous_places: ndarray,
    hidden: ndarray,
    cell: ndarray,
) -> None:
    sigmoids = np.empty(inputs.shape[1], float32)
    for row in range(len(hidden)):
        first, second = _row(inputs, input_places, row), _row(recurrent, recurrent_places, row)
        for j in range(len(sigmoids)):
            sigmoids[j] = sigmoid(widened(first[j]) + widened(second[j]))
        _update(sigmoids, _row(previous, previous_places, row), hidden[row], cell[row])


@kernel
def training_step(
    products: ndarray,
    sources: ndarray,
    first_row: int,
    values: ndarray,
    memory: ndarray,
    gates: ndarray,
) -> None:
    """Fills rows of a tape from `first_row` on, and leaves these cells' sigmoids in `gates`."""
    sigmoids, units = np.empty(products.shape[1], float32), products.shape[1] // 4
    for n in range(len(sources)):
        product, row = products[n], first_row + n
        for j in range(len(sigmoids)):
            sigmoids[j] = sigmoid(widened(product[j]))
        for gate in range(4):
            kept, own = gates[n, gate], sigmoids[gate * units :]
            for u in range(units):
                put(kept, u, own[u])
        _update(sigmoids, memory[sources[n, 1]], values[row], memory[row])


@kernel
def training_gradients(
    sources: ndarray,
    first_row: int,
    units: int,
    memory: ndarray,
    gates: ndarray,
    d_values: ndarray,
    d_memory: ndarray,
) -> None:
    """Turns the sigmoids in `gates` into the gates' gradients, and adds to the states' below."""
    d_cell, squashed = np.empty(units, float32), np.empty(units, float32)
    for n in range(len(sources)):
        i, f, g, o = gates[n, 0], gates[n, 1], gates[n, 2], gates[n, 3]
        cell, d_hidden, d_own = (
            memory[first_row + n],
            d_values[first_row + n],
            d_memory[first_row + n],
        )
        previous, d_previous = memory[sources[n, 1]], d_memory[sources[n, 1]]
        for u in range(units):
            squashed[u] = sigmoid(cell[u])
        for u in range(units):
            d_cell[u] = d_own[u] + _TWO * d_hidden[u] * widened(o[u]) * _slope(squashed[u])
        for u in range(units):
            put(o, u, d_hidden[u] * (_TWO * squashed[u] - _ONE) * _slope(widened(o[u])))
        for u in range(units):
            d_previous[u] += d_cell[u] * widened(f[u])
        for u in range(units):
            put(f, u, d_cell[u] * previous[u] * _slope(widened(f[u])))
        for u in range(units):
            let_in, offered = widened(i[u]), widened(g[u])
            put(i, u, d_cell[u] * (_FOUR * offered - _TWO) * _slope(let_in))
            put(g, u, _TWO * _FOUR * d_cell[u] * let_in * _slope(offered))


@inlined
def _slope(value: float32) -> float32:
    """Of a sigmoid, where it has this value."""
    return value * (_ONE - value)
