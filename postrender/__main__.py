import gc
from typing import NoReturn


def main() -> NoReturn:
    # A run is short and frees little, so collection only costs time, during the imports too.
    gc.disable()
    from postrender.cli.process import run

    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
