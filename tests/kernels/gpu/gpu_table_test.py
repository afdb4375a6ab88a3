"""src/platform/archs.def agrees with clang, with the report's check and with the manual."""

import os
import re
import struct
import subprocess
import unittest
from collections import namedtuple
from pathlib import Path

import check_report

ROOT = Path(__file__).resolve().parents[3]
COMPILER = os.environ.get("GPU_COMPILER")
Arch = namedtuple("Arch", "processor generation generic elf ecc xnack apu family same_code")
ARCHS = {
    fields[0]: Arch(*fields)
    for row in re.findall(
        r"^ROCD_ARCH\((.*)\)", (ROOT / "src/platform/archs.def").read_text(), re.MULTILINE
    )
    if (fields := [field.strip(' "') for field in row.split(",")])
}
# The newest of these features that a processor has names its family.
FAMILY_BY_FEATURE = {
    "gfx12-insts": "Rdna4",
    "gfx11-insts": "Rdna3",
    "gfx950-insts": "Cdna4",
    "gfx90a-insts": "Cdna2",
    "mai-insts": "Cdna1",
}


def clang(*arguments):
    command = [COMPILER, "--target=amdgcn-amd-amdhsa", "-nogpulib", *arguments]
    source = b"kernel void probe() {}"
    result = subprocess.run(command, input=source, capture_output=True, check=True)
    return result.stdout or result.stderr


def compile_for(processor, *flags):
    language = ["-x", "cl", "-cl-no-stdinc", "-mcode-object-version=6"]
    return clang(f"-mcpu={processor}", *language, *flags, "-", "-o", "-")


def features_of(processor):
    module = compile_for(processor, "-S", "-emit-llvm").decode()
    return set(re.search(r'"target-features"="\+(.*?)"', module)[1].split(",+"))


@unittest.skipUnless(COMPILER, "the build has no GPU compiler")
class Clang(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.known = set(clang("--print-supported-cpus").decode().split())
        # Before 22, clang's account of the newest processors was not final.
        is_current = int(clang("-dumpversion").split(b".")[0]) >= 22
        cls.archs = [
            arch
            for arch in ARCHS.values()
            if arch.processor in cls.known and (arch.family or is_current)
        ]
        cls.features = {arch.processor: features_of(arch.processor) for arch in cls.archs}

    def test_code_objects_have_the_tables_number_features_and_wave(self):
        self.assertGreater(len(self.archs), 20)
        for arch in self.archs:
            with self.subTest(arch.processor):
                image = compile_for(arch.processor, "-c")
                (flags,) = struct.unpack_from("<I", image, 48)
                self.assertEqual(hex(flags & 0xFF), arch.elf)
                self.assertEqual(bool(flags & 0xC00), arch.ecc == "true")
                self.assertEqual(bool(flags & 0x300), arch.xnack == "true")
                wave = image.partition(b".wavefront_size")[2][0]
                self.assertEqual(wave, 64 if arch.processor.startswith("gfx9") else 32)

    def test_generic_targets_ask_for_nothing_that_a_member_lacks(self):
        for generic in {arch.generic for arch in self.archs} & self.known:
            needed = features_of(generic)
            for arch in self.archs:
                if arch.generic == generic:
                    self.assertEqual(needed - self.features[arch.processor], set(), arch.processor)

    def test_kernels_use_the_best_instructions_and_the_report_expects_them(self):
        for arch in (arch for arch in self.archs if arch.family):
            with self.subTest(arch.processor):
                features = self.features[arch.processor]
                families = (name for key, name in FAMILY_BY_FEATURE.items() if key in features)
                self.assertEqual(arch.family, next(families, "Vector"))
                has_matrix = arch.family != "Vector"
                self.assertEqual(bool(check_report.matrix_types(arch.processor)), has_matrix)
                has_dot = bool(re.fullmatch(check_report.PACKED_DOT, arch.processor))
                self.assertEqual(has_dot, not has_matrix and "dot10-insts" in features)

    def test_processors_that_share_code_have_the_same_instructions(self):
        for arch in (arch for arch in self.archs if arch.same_code):
            with self.subTest(arch.processor):
                other = ARCHS[arch.same_code]
                self.assertEqual((other.family, other.same_code), (arch.family, ""))
                self.assertEqual(self.features[arch.processor], self.features[other.processor])


class Manual(unittest.TestCase):
    def test_each_processor_is_listed_with_its_generation_and_kernels(self):
        page = (ROOT / "docs/gpus.md").read_text()
        rows = re.findall(r"^\| (.*?) \| (\w+) \| (.*) \|$", page, re.MULTILINE)
        listed = [(name, *row[:2]) for row in rows for name in re.findall(r"gfx\w+", row[2])]
        expected = [(a.processor, a.generation, a.family or "None") for a in ARCHS.values()]
        self.assertCountEqual(listed, expected)


if __name__ == "__main__":
    unittest.main()
