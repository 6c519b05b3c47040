from rankfold.tables.readers.raw import Piece
from rankfold.tables.readers.raw import RawTable as Source

__all__ = ["Piece", "Source"]
