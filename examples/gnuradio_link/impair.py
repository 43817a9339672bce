"""Stand in for two radios and the air between them, with GNU Radio's own channel model.

python3 impair.py air.cf32 capture.cf32
"""

import argparse
import cmath
from pathlib import Path

from gnuradio import blocks, channels, gr

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("input", type=Path)
parser.add_argument("output")
parser.add_argument("--gain", type=float, default=0.01)
parser.add_argument("--noise", type=float, default=0.002, help="its RMS amplitude, after the gain")
parser.add_argument("--frequency", type=float, default=0.003, help="the offset, in cycles a sample")
parser.add_argument("--clock", type=float, default=100, help="the offset, in parts per million")
parser.add_argument(
    "--skip", type=float, default=0.15, help="the share of the input that is missed"
)
arguments = parser.parse_args()

samples = arguments.input.stat().st_size // gr.sizeof_gr_complex
graph = gr.top_block()
graph.connect(
    blocks.file_source(gr.sizeof_gr_complex, str(arguments.input)),
    channels.channel_model(
        noise_voltage=arguments.noise,
        frequency_offset=arguments.frequency,
        epsilon=1 + arguments.clock * 1e-6,
        taps=[cmath.rect(arguments.gain, 2.0)],
    ),
    blocks.skiphead(gr.sizeof_gr_complex, int(arguments.skip * samples)),
    blocks.file_sink(gr.sizeof_gr_complex, arguments.output),
)
graph.run()
