"""Where the tests find files in other tools' formats."""

import pytest

from batchlab_reference.formats.recognition import read_source
from batchlab_reference.formats.source import Source
from support import ROOT

INVENTED = ROOT / "tests" / "field_files"
REAL = ROOT.parent / "shared" / "data"

needs_real_files = pytest.mark.skipif(
    not REAL.is_dir(), reason="the real files are not ours to ship, and ../shared/data is absent"
)


def read_data(data, name):
    return read_source(Source.of(data, name))
