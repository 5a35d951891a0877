"""polygen_step.py IN OUT OPTIONS [-IDIR | -DNAME]...: translate through the library, with `Options` as JSON.

It is a process of its own so that polygen is limited and timed exactly as the other translators are.
"""

import json
import sys
from pathlib import Path

import polygen


def main(source: str, output: str, options: str, *flags: str) -> None:
    include_dirs, defines = ([flag[2:] for flag in flags if flag.startswith(kind)] for kind in ("-I", "-D"))
    try:
        translation = polygen.translate(
            source, polygen.Options(include_dirs=include_dirs, defines=defines, **json.loads(options))
        )
    except polygen.PolygenError as error:
        sys.exit(str(error.diagnostic))
    translation.write(output)
    Path("report.json").write_text(json.dumps(translation.report, indent=2))
    for diagnostic in translation.diagnostics:
        print(diagnostic)


if __name__ == "__main__":
    main(*sys.argv[1:])
