"""The manual's check finds each kind of fault. It needs both programs on PATH."""

import tempfile
import unittest
from collections import Counter
from pathlib import Path

from check_docs import faults

NOT_RUN = "<!-- ci: not run: it is a test -->\n"


def block(script: str) -> str:
    return f"```sh\n{script}\n```\n"


def found_in(text: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.md")
        page.write_text(text)
        return "\n".join(fault for _, fault in faults(page, Counter()) if fault)


class Check(unittest.TestCase):
    def test_each_fault_is_named(self) -> None:
        for text, expected in [
            ("| a |\n| - |\n| ![b](gone.svg) |", "no such file"),
            ("# One\n[a](page.md#two)", "no such heading"),
            ("```bash\ntrue\n```", "call this block `sh`"),
            (NOT_RUN + "\nWords.\n" + block("true"), "not right above"),
            ("<!-- ci: not run: -->\n" + block("true"), "REASON"),
            (block("false | cat\ntrue"), "ended with 1, not 0"),
            ("<!-- ci: exits 4 -->\n" + block("true"), "ended with 0, not 4"),
            (NOT_RUN + block("if true"), "syntax error"),
            (NOT_RUN + block("ls examples/gone"), "there is no examples/gone"),
            (NOT_RUN + block("true # why\nA=1 davit plan \\\n  --gone | cat"), "--gone"),
            (NOT_RUN + block("davit sandbox -- davit plan --output gone"), "'gone'"),
            (NOT_RUN + block("cat <<'END' |\nit's\nEND\ndavit-controller --gone"), "--gone"),
        ]:
            with self.subTest(text):
                self.assertIn(expected, found_in(text))

    def test_a_block_that_is_not_run_has_no_effect_and_the_others_share_files(self) -> None:
        text = "# The `x`, again\n[a](#the-x-again)\n\n" + block("touch examples/made")
        text += NOT_RUN + block("rm examples/made\ndavit -e production destroy")
        text += "<!-- ci: in examples; exits 7 -->\n" + block("ls made\nexit 7")
        self.assertEqual(found_in(text), "")


if __name__ == "__main__":
    unittest.main(buffer=True)
