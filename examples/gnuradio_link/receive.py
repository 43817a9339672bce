"""Filter a capture and recover its symbol timing. Run with GNU Radio's Python.

    python3 receive.py capture.cf32 received.cf32
    shortblock decode MODEM received.cf32 -o FILE --outer ldpc

Phase, frequency and scale are left to `shortblock decode`. To listen to the air, put your radio's
source in place of the first block, and make the output a named pipe (`mkfifo`).
"""

import argparse

from gnuradio import blocks, digital, gr
from gnuradio.filter import fir_filter_ccf, firdes

SAMPLES_PER_SYMBOL, ROLL_OFF, SPAN = 4, 0.35, 11

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("capture")
parser.add_argument("output")
arguments = parser.parse_args()

pulse = firdes.root_raised_cosine(1, SAMPLES_PER_SYMBOL, 1, ROLL_OFF, SPAN * SAMPLES_PER_SYMBOL)
filtered = fir_filter_ccf(1, pulse)
graph = gr.top_block()
graph.connect(blocks.file_source(gr.sizeof_gr_complex, arguments.capture), filtered)

# The timing loop's gain assumes unit power. GNU Radio's AGC loops settle at a pace that depends
# on the signal's level, so divide by a slow RMS instead.
levelled = blocks.divide_cc()
graph.connect(filtered, (levelled, 0))
graph.connect(
    filtered,
    blocks.rms_cf(2e-4),
    blocks.add_const_ff(1e-9),
    blocks.float_to_complex(),
    (levelled, 1),
)
graph.connect(
    levelled,
    # Gardner's detector needs no decisions and no carrier phase, so it suits any constellation.
    digital.symbol_sync_cc(
        digital.TED_GARDNER,
        sps=SAMPLES_PER_SYMBOL,
        loop_bw=0.002,
        damping_factor=1.0,
        ted_gain=1.0,
        max_deviation=0.004,
    ),
    blocks.file_sink(gr.sizeof_gr_complex, arguments.output),
)
graph.run()
