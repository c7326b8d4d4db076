"""Magic bytes of binary files that are easily passed as text, and the remedy for each."""

import re

from firth.utils.errors import FirthError

PICKLE = rb"\x80[\x02-\x05]|\([dl]p0\n|[]}]q\0|ccopy_reg\n"
_SAVE_AS_TEXT = "Save it as CSV or plain text in UTF-8, and pass that file."
_MESSAGES = {
    PICKLE: "It is a pickle, and holds no text. If it is a gensim model, Vectors.load reads its vectors.",
    rb"PK\x03\x04.*?(xl/(workbook|worksheets|_rels)|opendocument\.spreadsheet)": (
        f"It is an Excel or OpenDocument spreadsheet (xlsx, ods). {_SAVE_AS_TEXT}"
    ),
    rb"PK\x03\x04.*?(word/(document|_rels)|opendocument\.text|epub\+zip)": (
        f"It is a Word document or an e-book (docx, odt, epub). {_SAVE_AS_TEXT}"
    ),
    rb"PK\x03\x04": "It is a zip archive. Unpack it first.",
    rb"\xd0\xcf\x11\xe0": f"It is an old Excel or Word file (xls, doc). {_SAVE_AS_TEXT}",
    rb"%PDF-\d\.\d[\r\n]": "It is a PDF. Extract its text first, for example with pdftotext.",
    rb"\{\\rtf1": f"It is rich text (RTF). {_SAVE_AS_TEXT}",
    rb"SQLite format 3\0": "It is an SQLite database. Pass the result of a query, or export a table as CSV.",
    rb"ARROW1\0": "It is an Arrow (Feather) file. Pass pyarrow.feather.read_table(path), or save it as Parquet.",
    rb"\x93NUMPY": "It is a NumPy array. In Python, pass numpy.load(path).",
    rb"\xba\x16\x4f\x2f": "It is a fastText model, and holds no text. Vectors.load reads its vectors.",
    rb".{4}\0\0\0\0\{\"": "It is a model or another safetensors file, and holds no text.",
    rb".{257}ustar(\0|  \0)": "It is a tar archive. Unpack it first.",
}


def reject_binary_format(prefix: bytes) -> None:
    for signature, message in _MESSAGES.items():
        if re.match(signature, prefix, re.DOTALL):
            raise FirthError(message)
