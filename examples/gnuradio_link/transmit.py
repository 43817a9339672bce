"""Shape the symbols of `shortblock encode` into pulses, in a loop. Run with GNU Radio's Python.

    shortblock encode MODEM FILE -o symbols.cf32 --outer ldpc --peak 0.5
    python3 transmit.py symbols.cf32 air.cf32 --loops 3

To go on the air, put your radio's sink in place of the last two blocks.
"""

import argparse
from pathlib import Path

from gnuradio import blocks, gr
from gnuradio.filter import firdes, interp_fir_filter_ccf

SAMPLES_PER_SYMBOL, ROLL_OFF, SPAN = 4, 0.35, 11

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("symbols", type=Path)
parser.add_argument("output")
parser.add_argument("--loops", type=float, default=3, help="how many times to send the symbols")
arguments = parser.parse_args()

symbols = arguments.symbols.stat().st_size // gr.sizeof_gr_complex
# This gain keeps the mean power. Pulses overshoot by up to 60%, which --peak must leave room for.
pulse = firdes.root_raised_cosine(
    SAMPLES_PER_SYMBOL, SAMPLES_PER_SYMBOL, 1, ROLL_OFF, SPAN * SAMPLES_PER_SYMBOL
)
graph = gr.top_block()
graph.connect(
    blocks.file_source(gr.sizeof_gr_complex, str(arguments.symbols), repeat=True),
    interp_fir_filter_ccf(SAMPLES_PER_SYMBOL, pulse),
    blocks.head(gr.sizeof_gr_complex, int(arguments.loops * symbols * SAMPLES_PER_SYMBOL)),
    blocks.file_sink(gr.sizeof_gr_complex, arguments.output),
)
graph.run()
