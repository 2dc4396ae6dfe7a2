"""Try it: an embedded broker, a simulated market and the real service, with nothing to set up."""

import argparse

from tickvane_loadtest.commands.flags import positive


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help="port of the live page (default 8000, if free)")
    parser.add_argument(
        "--seconds",
        type=positive(float),
        help="stop this long after the service is ready (default: at Ctrl-C)",
    )


def run(args: argparse.Namespace) -> None:
    print("Starting. The market is SIMULATED: these forecasts are of no real prices.", flush=True)

    import uvloop

    from tickvane_loadtest.demo.show import run_demo

    uvloop.run(run_demo(args.port, args.seconds))
