"""Flags for clustering, and for finding embeddings in records and files."""

from typing import TYPE_CHECKING, Any, Literal

from stream_cluster.cli.flags import Group, flag

if TYPE_CHECKING:
    from stream_cluster.connectors.decoding import Layout
    from stream_cluster.connectors.files import FileOptions


class Clustering(Group, section="Clustering"):
    metric: Literal["cosine", "euclidean"] = flag("cosine", "How distance is measured.")
    window: int = flag(0, "Keep the newest N items; 0 keeps all.", "N", min=0)
    max_age: float | None = flag(None, "Forget items this far behind the stream's time.", "SECONDS")
    method: Literal["auto", "finch", "fcbg", "rosc"] = flag("auto", "Who draws the clusters.")
    refresh_every: int | None = flag(None, "Items between batch refreshes.", "N", min=1)
    n_clusters: int | None = flag(None, "Ask for this many clusters. Never required.", "K", min=1)
    granularity: float = flag(1.0, "Higher gives more and smaller clusters.", "X")
    min_cluster_size: int = flag(5, "Smaller groups get cluster -1.", "N", min=1)
    index: Literal["auto", "hnsw", "exact"] = flag(
        "auto", "Neighbour search; auto is exact while there are few items."
    )
    n_jobs: int = flag(-1, "Threads; -1 uses every core.", "N")
    random_state: int = flag(0, "Seed. With --n-jobs 1, runs repeat exactly.", "N")

    def engine_settings(self) -> dict[str, Any]:
        return self.values() | {"window": self.window or None}


class Records(Group, section="Where things are in a record"):
    vector_field: str | None = flag(
        None,
        "Path of the vector, such as doc.embedding or 'data[*].embedding'. In a table with one "
        "number per column: 'dim_*', first:last or a,b,c.",
        "PATH",
        show_default="embedding, vector and the like",
    )
    id_field: str | None = flag(
        None,
        "Path of the item's id.",
        "PATH",
        show_default="id, else the message key or row number",
    )
    time_field: str | None = flag(None, "Path of the event time: Unix time or ISO 8601.", "PATH")
    time_format: str | None = flag(
        None,
        "How times are written: s, ms, us, ns or days since 1970, excel, or a pattern "
        "such as '%d/%m/%Y'.",
        "FORMAT",
    )
    keep: list[str] | None = flag(
        None, "A field to keep with the item, such as its text. Repeat it, or use commas.", "PATH"
    )
    vector_dtype: Literal["float32", "float64", "float16", "bfloat16", "int8", "uint8", "bits"] = (
        flag(
            "float32",
            "The numbers in a base64 or binary vector, little-endian. bits unpacks 8 dimensions "
            "from each byte, in lists and arrays too.",
        )
    )
    dimension: int | None = flag(None, "Refuse vectors of any other length.", "N", min=1)
    model: str | None = flag(None, "Refuse records tagged with another embedding model.", "NAME")
    model_field: str | None = flag(
        None,
        "Path of the embedding model's name; none if the field `model` means something else.",
        "PATH",
        show_default="model",
    )

    def layout(self, *also_keep: str, text_names: tuple[str, ...] = ()) -> "Layout":
        from stream_cluster.connectors.decoding import Layout

        paths = (path.strip() for path in ",".join([*(self.keep or ()), *also_keep]).split(","))
        keep = tuple(dict.fromkeys(filter(None, paths)))
        return self.into(Layout, keep=keep, text_names=text_names)


class Reading(Group, section="Reading a file"):
    format: (
        Literal[
            "jsonl",
            "json",
            "csv",
            "parquet",
            "npy",
            "npz",
            "msgpack",
            "float32",
            "arrow",
            "word2vec",
        ]
        | None
    ) = flag(None, "The input's format.", show_default="by file name; jsonl on standard input")
    encoding: str = flag("utf-8", "Of a text file, such as cp1252 or utf-16.", "NAME")
    delimiter: str | None = flag(
        None, "Between CSV columns; 'tab' and 'space' work too.", "CHAR", show_default="detected"
    )
    decimal: Literal[".", ","] | None = flag(
        None, "The decimal mark in a CSV file.", show_default="detected"
    )
    header_line: int | None = flag(
        None,
        "The line of a CSV file that names the columns; 0 if none does.",
        "N",
        min=0,
        show_default="detected",
    )
    skip_bad: bool = flag(False, "Set bad rows aside and go on.")

    def file_options(self) -> "FileOptions":
        from stream_cluster.connectors.files import FileOptions

        return self.into(FileOptions)


class FileJob(Group, section="Reading a file"):
    """All that it takes to cluster a data file."""

    records: Records
    reading: Reading
    batch_size: int = flag(1000, "Rows that the engine takes at a time.", "N", min=1)
    clustering: Clustering
