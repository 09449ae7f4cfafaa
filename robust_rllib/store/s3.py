"""A store on S3. No request leaves its prefix, where pyarrow's would: it marks every folder above a file."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError

from robust_rllib.errors import InputError

PART_BYTES = 16 * 2**20  # a larger file is sent in parts
_OPTIONS = (
    "endpoint_override",
    "scheme",
    "region",
    "allow_bucket_creation",
    "tls_verify_certificates",
    "tls_ca_file_path",
    "tls_ca_dir_path",
)
# pyarrow's URIs may hold these too. They concern only its own client, or what is never done here.
_IDLE_OPTIONS = ("allow_bucket_deletion", "allow_delayed_open", "smart_defaults")


def _switch(options: dict[str, str], name: str, default: str) -> bool:
    value = options.get(name, default).lower()
    if value not in ("true", "1", "false", "0"):
        raise InputError(f"--storage has a {name} that is neither true nor false. Give one of them.")
    return value in ("true", "1")


class S3:
    """It has the methods of `Folder`. Large files pass through this machine's temporary folder, to spare memory."""

    folder: Path | None = None

    def __init__(self, location: str, connections: int) -> None:
        uri = urlsplit(location)
        self._bucket, path = uri.netloc, unquote(uri.path).rstrip("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket) or "//" in path:
            raise InputError("--storage cannot be opened. Give a folder, or a URI such as s3://bucket/path.")
        self.root, self._prefix = f"s3://{self._bucket}{path}", f"{path}/"[1:]
        options = dict(parse_qsl(uri.query, keep_blank_values=True))
        if options.keys() - {*_OPTIONS, *_IDLE_OPTIONS}:
            raise InputError(f"--storage has an unknown option after its '?'. Choose from {', '.join(_OPTIONS)}.")
        self._scheme = options.get("scheme", "https")
        if self._scheme not in ("http", "https"):
            raise InputError("--storage has an unknown scheme option. Give http or https.")
        # Read here, so that every node uses the driver's server.
        endpoint = options.get("endpoint_override") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
        self._endpoint = f"{self._scheme}://{endpoint}" if endpoint and "://" not in endpoint else endpoint or None
        self._region = options.get("region") or os.getenv("AWS_REGION") or None
        authority = options.get("tls_ca_file_path") or options.get("tls_ca_dir_path") or None
        self._verify = authority if _switch(options, "tls_verify_certificates", "true") else False
        self._creates_bucket = _switch(options, "allow_bucket_creation", "false")
        self._connections = connections
        self._client: Any = None
        self._has_keys = False

    def __getstate__(self) -> dict[str, Any]:
        """Without the client: each node uses its own keys."""
        return vars(self) | {"_client": None, "_has_keys": False}

    def _connect(self) -> None:
        session = boto3.Session()
        has_keys = session.get_credentials() is not None
        config = Config(
            signature_version=None if has_keys else UNSIGNED,  # a public bucket needs no keys
            retries={"mode": "standard"},
            connect_timeout=5,
            max_pool_connections=self._connections,
            # Not every S3-compatible server knows the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        secure = self._scheme == "https"
        client = session.client(
            "s3", self._region, endpoint_url=self._endpoint, use_ssl=secure, verify=self._verify, config=config
        )
        if self._creates_bucket:
            self._create_bucket(client)
        self._client, self._has_keys = client, has_keys

    def _ask(self, action: str, name: str, request: Callable[[Any], Any]) -> Any:
        """Looking up a role's keys can fail for a moment. So after a refusal without keys, they are looked up again."""
        had_keys = self._has_keys
        try:
            with self._as_os_errors(action, name):
                if self._client is None:
                    self._connect()
                    had_keys = self._has_keys
                return request(self._client)
        except PermissionError:
            if had_keys:
                raise
        with self._as_os_errors(action, name):
            self._connect()
            return request(self._client)

    def _create_bucket(self, client: Any) -> None:
        try:
            client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
        except client.exceptions.NoSuchBucket:
            region = client.meta.region_name
            place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
            client.create_bucket(Bucket=self._bucket, **({} if region in ("us-east-1", "aws-global") else place))

    @contextlib.contextmanager
    def _as_os_errors(self, action: str, name: str) -> Iterator[None]:
        failed = f"S3 did not {action} {self.root}/{name}"
        try:
            yield
        except ClientError as error:
            code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]["HTTPStatusCode"]
            kind = FileNotFoundError if code == "NoSuchKey" else PermissionError if status in (401, 403) else OSError
            raise kind(f"{failed}: {code}, {error.response['Error'].get('Message')}") from None
        except Exception as error:  # botocore lets some of urllib3's through
            reason = str(error).replace(self._endpoint, "ENDPOINT") if self._endpoint else error
            raise OSError(f"{failed}: {reason}") from None

    def _starting_with(self, start: str, delimiter: str = "/") -> list[str]:
        """The rest of each such name, up to the first delimiter. So a folder's ends in a slash."""
        prefix = self._prefix + start
        asked = {"Bucket": self._bucket, "Prefix": prefix, "Delimiter": delimiter}
        pages = self._ask("list", start, lambda client: list(client.get_paginator("list_objects_v2").paginate(**asked)))
        found = [each["Key"] for page in pages for each in page.get("Contents", [])]
        found += [each["Prefix"] for page in pages for each in page.get("CommonPrefixes", [])]
        return [key.removeprefix(prefix) for key in found]

    def listing(self, folder: str) -> tuple[list[str], list[str]]:
        found = [name for name in self._starting_with(folder and f"{folder}/") if name]  # "" is the folder's marker
        return [name for name in found if not name.endswith("/")], [name[:-1] for name in found if name.endswith("/")]

    def exists(self, name: str) -> bool:
        return any(rest in ("", "/") or not name for rest in self._starting_with(name))

    def _get(self, name: str) -> Any:
        key = self._prefix + name
        return self._ask("read", name, lambda client: client.get_object(Bucket=self._bucket, Key=key)["Body"])

    def _body(self, name: str) -> Any:
        try:
            return self._get(name)
        except PermissionError:
            # To keys that may not list the whole bucket, S3 can answer 403 for a missing file too.
            if not self.exists(name):
                raise FileNotFoundError(f"{self.root}/{name} does not exist") from None
            return self._get(name)  # it may have been written in between

    def read(self, name: str) -> bytes:
        with contextlib.closing(self._body(name)) as body, self._as_os_errors("read", name):
            return body.read()

    def open(self, name: str) -> Any:
        """A copy from one request. Several could mix two versions of a file, which would look like damage."""
        with contextlib.ExitStack() as on_error:
            copy = on_error.enter_context(tempfile.TemporaryFile())
            with contextlib.closing(self._body(name)) as body, self._as_os_errors("read", name):
                shutil.copyfileobj(body, copy)
                copy.seek(0)
            on_error.pop_all()
        return copy

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Any]:
        """Nothing is sent until the writer has finished, and S3 shows an upload only once it is complete."""
        parts = TransferConfig(multipart_threshold=PART_BYTES, multipart_chunksize=PART_BYTES)

        def upload(client: Any) -> None:
            with open(os.dup(stream.fileno()), "rb") as content:  # noqa: PTH123 - boto3 closes what it is given
                content.seek(0)
                client.upload_fileobj(content, self._bucket, self._prefix + name, Config=parts)

        with tempfile.TemporaryFile() as stream:
            yield stream
            stream.flush()
            self._ask("write", name, upload)

    def create(self, name: str, content: bytes) -> None:
        def put(client: Any) -> None:
            try:
                client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content, IfNoneMatch="*")
            except ClientError as error:
                if error.response["Error"].get("Code") != "PreconditionFailed":
                    raise

        self._ask("write", name, put)

    def delete(self, name: str) -> None:
        self._ask("delete", name, lambda client: client.delete_object(Bucket=self._bucket, Key=self._prefix + name))

    def delete_folder(self, name: str) -> None:
        for rest in self._starting_with(f"{name}/", delimiter=""):
            self.delete(f"{name}/{rest}")
