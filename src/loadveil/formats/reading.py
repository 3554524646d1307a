"""The public entry points of the readers."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from loadveil.errors import InputError
from loadveil.formats.inspection import Inspection
from loadveil.formats.normalisation.gridding import compute_part_step_s, merge_parts
from loadveil.formats.normalisation.spans import Spans, convert_to_spans
from loadveil.formats.options import ReadOptions
from loadveil.formats.readers.channels import Part, ReadContext
from loadveil.formats.readers.protocol import Reader
from loadveil.formats.readers.registry import create_readers
from loadveil.formats.readers.tabular import read_table
from loadveil.formats.sources import Source, open_source
from loadveil.formats.tables import table as tables
from loadveil.formats.tables.vocabulary import normalise_words
from loadveil.outputs import PathLike
from loadveil.settings import describe_validation_error
from loadveil.trace import Trace
lazy from loadveil.formats.readers.nilmtk import is_nilmtk_source, read_nilmtk

type PartSpans = tuple[Part, list[Spans]]


def read(source: Any, options: ReadOptions | None = None, **fields: Any) -> Trace:
    """One home's readings.

    ``source`` is a file, a zip, a directory, a Polars or pandas frame, or a list of those. It may
    also be what NILMTK's ``load()`` returns, or a dict of that by meter, with the key ``mains``.
    ``fields`` are those of ``ReadOptions``, as in ``read("meter.csv", tz="Europe/London")``.
    """
    return inspect(source, options, **fields).trace


def inspect(source: Any, options: ReadOptions | None = None, **fields: Any) -> Inspection:
    """What ``read`` gives, with a report of how it was read and repaired."""
    try:
        options = ReadOptions(**dict(options or {}) | fields)
    except ValidationError as error:
        raise InputError(describe_validation_error(error)) from None
    sources = [*(source if isinstance(source, list | tuple) else [source]), *options.also]
    if not sources:
        raise InputError("give at least one file to read")
    context = ReadContext(os.fspath(sources[0]) if _is_path(sources[0]) else "the frame", options)
    parts = [part for item in sources for part in _read_input(item, context)]
    for path in options.export_file:
        parts += _read_export(path, replace(context, name=str(path), is_export=True))
    zone = options.tz or next((part.zone for part, _ in parts if part.zone), None)
    trace = merge_parts(parts, zone, context)
    layouts = tuple(dict.fromkeys(part.layout for part, _ in parts))
    return Inspection(
        trace, layouts, tuple(context.notes), dict(context.repairs), tuple(context.assumptions)
    )


def read_secondary(path: PathLike, options: ReadOptions) -> Trace:
    """A command's second file, which takes the first one's options only if it needs some."""
    plain = options.keep_shared_options()
    shared = options.model_copy(
        update={"also": (), "export_file": (), "from_date": None, "to_date": None}
    )
    if dict(shared) != dict(plain):
        with suppress(InputError):
            return read(path, plain)
    return read(path, shared)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _read_input(source: Any, context: ReadContext) -> list[PartSpans]:
    if _is_path(source):
        readers = create_readers(context.options.reader)
        suffixes = {suffix for reader in readers for suffix in reader.suffixes}
        return _read_source(open_source(source, suffixes), readers, context)
    if is_nilmtk_source(source):
        return [_convert_part(read_nilmtk(source, context))]
    if not (isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "reset_index")):
        raise InputError(f"cannot read a {type(source).__name__}: give a path or a frame")
    return [_convert_part(read_table(tables.convert_frame(source, context), context))]


def _read_source(source: Source, readers: list[Reader], context: ReadContext) -> list[PartSpans]:
    """Read a file or directory with the first reader that accepts it, or else its members."""
    context = replace(context, name=source.name)
    source = replace(source)  # the copy caches the content, and is freed after use
    if reader := next((reader for reader in readers if reader.accepts(source)), None):
        parts = list(reader.read(source, context))
        del source
        return context.collect_readable(parts, lambda part: [_convert_part(part)])
    # A gas download can look exactly like the electricity download beside it.
    members = [
        item for item in source.members if "gas" not in normalise_words(item.base_name).split()
    ]
    context.count_repair(
        "files named for gas were skipped", len(members) and len(source.members) - len(members)
    )
    return context.collect_readable(
        members or source.members, lambda item: _read_source(item, readers, context)
    )


def _convert_part(part: Part) -> PartSpans:
    """The part's spans of power, without the channels that hold nothing."""
    found = []
    for block in part.blocks:
        channels = [
            item
            for item in block.channels
            if part.allows_any_step or not np.isnan(item.values).all()
        ]
        if channels:
            found += convert_to_spans(replace(block, channels=channels), part.context)
    if not found:
        raise part.context.make_empty_error(
            "it has too few readings: download a period that has some"
        )
    compute_part_step_s(part, found)
    return replace(part, blocks=[]), found


def _read_export(path: PathLike, context: ReadContext) -> list[PartSpans]:
    """Read an ``export_file``: its export, or else its generation, or else its only flow."""
    parts = _read_input(path, context)
    flows = [flow for _, span_list in parts for spans in span_list for flow in spans.flows]
    flows = [flow for flow in flows if np.nan_to_num(flow.watts).any()] or flows
    roles = {flow.role for flow in flows}
    role = next((role for role in ("export", "generation", "mains") if role in roles), None)
    if role is None:
        raise context.make_error("it holds no export: name its column with `export_column`")

    def select_flows(spans: Spans) -> Spans:
        selected = [flow._replace(role="export") for flow in spans.flows if flow.role == role]
        return replace(spans, flows=selected)

    return [
        (part, exports)
        for part, span_list in parts
        if (exports := [spans for spans in map(select_flows, span_list) if spans.flows])
    ]
