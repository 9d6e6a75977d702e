"""Loggers whose lines start with the level, the time and the caller, in colour."""

import logging
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_RED, _GREEN, _BLUE, _PLAIN = "\x1b[31m", "\x1b[32m", "\x1b[34m", "\x1b[0m"
_LAYOUT = "%(levelname).1s%(asctime)s %(process)d %(pathname)s:%(funcName)s:%(lineno)d]"
_configured: set[str] = set()


class _Coloured(logging.Formatter):
    def __init__(self) -> None:
        super().__init__(f"{_LAYOUT}{_PLAIN} %(message)s", datefmt="%m%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        colour = _RED if record.levelno >= WARNING else _GREEN if record.levelno >= INFO else _BLUE
        return colour + super().format(record)


def get_logger(
    name: str | None = None,
    filename: str | None = None,
    filemode: str | None = None,
    level: int = WARNING,
) -> logging.Logger:
    """The logger of this name, which the first call sets up.

    Args:
        name: The logger's name. None gives the root logger, which is left as it is.
        filename, filemode: A file to write to, by default in mode "a". Without one, lines go to
            stderr, in colour and after the level, the time and the caller.
        level: The least level that is written.
    """
    logger = logging.getLogger(name)
    if name is not None and name not in _configured:
        handler: logging.Handler
        if filename:
            handler = logging.FileHandler(filename, filemode or "a", encoding="utf-8")
        else:
            handler = logging.StreamHandler()
            handler.setFormatter(_Coloured())
        logger.addHandler(handler)
        logger.setLevel(level)
        _configured.add(name)
    return logger


getLogger = get_logger
