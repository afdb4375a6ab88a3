"""Today's headers and library against those of every release."""

import hashlib
import re
import unittest

from abi.baseline import COMPILER, RELEASES, ROOT, breaks, output, public_symbols
from abi.headers import Headers
from framework import harness

TODAY = Headers.read(ROOT / "include")
FIRST = RELEASES[0]


class Releases(unittest.TestCase):
    def test_the_headers_break_none(self):
        for release in RELEASES:
            report = breaks(TODAY, release)
            self.assertFalse(report, f"See docs/compatibility.md. Since {release.name}:\n{report}")

    def test_the_library_exports_each_symbol_under_its_release(self):
        exported = public_symbols(harness.build_dir() / "lib/librocm_dispatch.so")
        self.assertEqual({name.partition("@")[0] for name in exported}, TODAY.prototypes().keys())
        nodes = set()
        for release in RELEASES:
            nodes.add(f"ROCD_{release.name}")
            self.assertEqual(
                {name for name in exported if name.partition("@")[2] in nodes},
                set((release / "symbols.txt").read_text().split()),
            )

    def test_each_program_calls_every_function(self):
        for release in RELEASES:
            program = harness.build_dir() / f"tests/bin/abi_{release.name}_c"
            symbols = set((release / "symbols.txt").read_text().split())
            self.assertEqual(public_symbols(program, defined=False), symbols)

    def test_their_sources_compile_with_todays_headers(self):
        for release in RELEASES:
            check = (COMPILER, "-fsyntax-only", "-pedantic-errors", f"-I{ROOT}/include")
            output(*check, "-std=c99", release / "program.c", release / "plugin.c")
            output(*check, "-std=c++17", release / "program.cpp")

    def test_no_frozen_file_has_changed(self):
        for release in RELEASES:
            lines = (release / "SHA256SUMS").read_text().splitlines()
            sums = {(release / name).resolve(): digest for digest, name in map(str.split, lines)}
            present = {path.resolve() for path in release.rglob("*") if path.is_file()}
            self.assertEqual(present - sums.keys(), {release / "SHA256SUMS"})
            for path, digest in sums.items():
                self.assertEqual(hashlib.sha256(path.read_bytes()).hexdigest(), digest, path)


class Layout(unittest.TestCase):
    def test_every_struct_and_field_is_asserted(self):
        source = (ROOT / "tests/abi/layout.c").read_text()
        asserted = {name: [] for name in re.findall(r"^STRUCT\((\w+),", source, re.MULTILINE)}
        for struct, field in re.findall(r"^FIELD\((\w+), ([\w.]+),", source, re.MULTILINE):
            asserted[struct].append(field)
        self.assertEqual(asserted, TODAY.fields())

    def test_the_parser_finds_what_the_compiler_did(self):
        baseline = (FIRST / "baseline.abi").read_text()
        found = set(
            re.findall(r"<(?:var-decl|class-decl) name='(?!type_|constant_)(\w+)", baseline)
        )
        headers = Headers.read(FIRST / "include")
        parsed = {"rocd_provider_v1", "rocd_context", *headers.fields()}
        parsed.update(*(f.split(".") for fields in headers.fields().values() for f in fields))
        self.assertEqual(parsed, found)
        names = set(re.findall(r"\bROCD_(?!VERSION_|API)\w+", headers.text))
        self.assertEqual({*headers.enumerators(), *headers.macros()}, names)


class TheLockItself(unittest.TestCase):
    def report_on(self, *edits):
        text = re.sub(r" +\n", "\n", Headers.read(FIRST / "include").text)
        for old, new in edits:
            self.assertIn(old, text)
            text = text.replace(old, new, 1)
        return breaks(Headers(text), FIRST)

    def test_it_reports_each_kind_of_break(self):
        for named, old, new in [
            ("seed", "uint64_t seed;\n  uint64_t offset;", "uint64_t offset;\n  uint64_t seed;"),
            ("beta", "double alpha;\n  double beta;", "double beta;\n  double alpha;"),
            ("heads_q", "int64_t heads_q, heads_k;", "int64_t heads_k, heads_q;"),
            ("softcap", "float softcap;", "int32_t softcap;"),
            ("wave_size", "int32_t wave_size;", "uint32_t wave_size;"),
            ("message", "char message[256];", "char message[512];"),
            ("inserted", "  double beta;", "  double inserted;\n  double beta;"),
            ("seconds", "  double seconds;", ""),
            ("rocd_vector", "} rocd_vector;", "int64_t appended; } rocd_vector;"),
            ("ROCD_OP_GEMM", "ROCD_OP_GEMM = 3", "ROCD_OP_GEMM = 7"),
            ("ROCD_OFF", "ROCD_ON = 1, ROCD_OFF = 2", "ROCD_ON = 1"),
            ("ROCD_MAX_RANK", "ROCD_MAX_RANK 8", "ROCD_MAX_RANK 6"),
            ("rocd_string_free", "ROCD_API void rocd_string_free(char* text);", ""),
            ("rocd_malloc", "rocd_device device, uint64_t bytes,", "rocd_device device, int bytes,"),
            ("rocd_task_fn", "void* argument, int32_t index", "void* argument, int64_t index"),
            ("variant_name", "const char* arch, int32_t variant", "int32_t variant"),
        ]:  # fmt: skip
            with self.subTest(named):
                self.assertIn(named, self.report_on((old, new)))

    def test_it_allows_growth(self):
        report = self.report_on(
            ("} rocd_gemm_args;", "const rocd_tensor* scales; } rocd_gemm_args;"),
            ("} rocd_attention_problem;", "rocd_view more; } rocd_attention_problem;"),
            ("} as;", "rocd_view another_problem; } as;"),
            ("} rocd_provider;", "void (*finish)(void); } rocd_provider;"),
            ("uint32_t reserved[17];", "uint32_t more; uint32_t reserved[16];"),
            ("ROCD_INTERNAL_ERROR = 8", "ROCD_BUSY = 99, ROCD_INTERNAL_ERROR = 8"),
            ("ROCD_API void rocd_string", "ROCD_API void rocd_new(void);\nROCD_API void rocd_string"),
        )  # fmt: skip
        self.assertEqual(report, "")


if __name__ == "__main__":
    unittest.main()
