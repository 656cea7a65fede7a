"""Flags for clustering, and for finding embeddings in records and files."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import MAX_ITEMS, MAX_SPACES
from stream_cluster.cli.flags import Group, flag, spelled

if TYPE_CHECKING:
    from stream_cluster.connectors.decoding import Layout
    from stream_cluster.connectors.files import FileOptions

# For the commands that open a checkpoint.
OneSpace = Annotated[
    str | None, typer.Option(help="The space to open, if the source has spaces.", metavar="NAME")
]
TextField = Annotated[
    str | None,
    typer.Option(
        help="The kept field that keywords come from.", metavar="PATH", show_default="as saved"
    ),
]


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


class SpaceLimits(Group, section="Spaces"):
    max_spaces: int = flag(MAX_SPACES, "Refuse the items of further spaces.", "N", min=1)
    max_items: int = flag(
        MAX_ITEMS, "Past this many in all, the largest spaces lose their oldest items.", "N", min=1
    )
    max_memory: str | None = flag(
        None,
        "The same for their memory, such as 4GB.",
        "SIZE",
        show_default="about half of the machine's or container's",
    )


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
    text_field: str | None = flag(
        None,
        "Path of the item's text. It is kept, for keywords and examples.",
        "PATH",
        rich_help_panel="Text",
    )
    embed: bool = flag(
        False, "Make the vectors from --text-field. Needs the text extra.", rich_help_panel="Text"
    )
    embed_model: str | None = flag(
        None,
        "Embed with this sentence-transformers model: its name on huggingface.co, or a folder.",
        "NAME",
        show_default="all-MiniLM-L6-v2",
        rich_help_panel="Text",
    )
    space_field: str | None = flag(
        None,
        "Path of the item's space, such as its tenant. Each space is clustered on its own.",
        "PATH",
        rich_help_panel="Spaces",
    )

    @property
    def embeds(self) -> bool:
        return self.embed or self.embed_model is not None

    def model_name(self) -> str | None:
        """The model that every vector must come from, if a flag says so."""
        from stream_cluster.connectors.decoding.embedding import DEFAULT_MODEL, model_name

        return model_name(self.embed_model or DEFAULT_MODEL) if self.embeds else self.model

    def layout(self, *also_keep: str | None, **others: Any) -> "Layout":
        from stream_cluster.connectors.decoding import Layout

        if self.embeds:
            self._check_embedding()
        listed = (path.strip() for path in ",".join(self.keep or ()).split(","))
        paths = [*listed, *also_keep, None if self.embeds else self.text_field]
        return self.into(
            Layout,
            keep=tuple(dict.fromkeys(filter(None, paths))),
            embed_field=self.text_field if self.embeds else None,
            model=self.model_name(),
            **others,
        )

    def _check_embedding(self) -> None:
        if not self.text_field:
            raise InputError("--embed needs --text-field, the path of the text to embed.")
        if self.model is not None:
            raise InputError("With --embed, name the model with --embed-model, not --model.")
        for name in ("vector_field", "model_field", "dimension"):
            if getattr(self, name) is not None:
                raise InputError(f"--embed makes the vectors, so leave out {spelled(name)}.")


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
    label_field: str | None = flag(
        None,
        "Path of a known category. Rows that have one teach it, and the others are sorted into "
        "those categories or form new clusters.",
        "PATH",
    )
    clustering: Clustering
    limits: SpaceLimits
    space: str | None = flag(None, "Take only this space.", "NAME", rich_help_panel="Spaces")
