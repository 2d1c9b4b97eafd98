"""The tables of an index."""

from tracks.words import TOKENIZER

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"CutL")
_TOKENIZE = " ".join(f"'{part}'" for part in TOKENIZER)
_WORDS = f"fts5(words, content='', contentless_delete=1, tokenize=\"{_TOKENIZE}\")"

# A video is a file's contents, so a file that is moved or copied needs only a row of `files`.
# The ids of videos and cues are never used again, since links to the page hold them.
# The journal is SQLite's default, since a write-ahead log works neither on a network drive nor
# in a folder that is read-only.
SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
BEGIN;
CREATE TABLE about (backbone TEXT NOT NULL, checked REAL NOT NULL DEFAULT 0);
CREATE TABLE videos (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL UNIQUE, damage TEXT,
    path BLOB NOT NULL,                 -- Where it was last seen.
    lost REAL,                          -- When its last file went, or NULL while it has one.
    compared INTEGER NOT NULL DEFAULT 0 -- No video up to this id shows the same footage.
);
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, video INTEGER NOT NULL REFERENCES videos,
    size INTEGER, modified INTEGER,
    away INTEGER NOT NULL DEFAULT 0     -- Its folder is empty, perhaps for want of a drive.
);
CREATE TABLE tracks (
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, name TEXT NOT NULL,
    provenance TEXT NOT NULL,
    checksum INTEGER,                   -- NULL for a track that had to be left out.
    PRIMARY KEY (video, name)
) WITHOUT ROWID;
CREATE TABLE cues (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, track TEXT NOT NULL,
    start REAL, end REAL, text TEXT, confidence REAL, details TEXT
);
CREATE TABLE frames (
    scene INTEGER PRIMARY KEY REFERENCES cues ON DELETE CASCADE, times BLOB, vectors BLOB
);
CREATE TABLE edits (                    -- Filed by digest, so that they need no other row.
    id INTEGER PRIMARY KEY, digest TEXT NOT NULL, track TEXT NOT NULL, start REAL, end REAL,
    original TEXT NOT NULL, texts TEXT NOT NULL, path BLOB NOT NULL, saved INTEGER NOT NULL,
    cue INTEGER UNIQUE REFERENCES cues ON DELETE SET NULL,
    UNIQUE (digest, track, start, end, original)
);
CREATE INDEX files_of_video ON files (video);
CREATE INDEX cues_of_video ON cues (video, track, start);
CREATE VIEW edited_cues AS SELECT
    cues.id, video, cues.track, cues.start, cues.end, coalesce(texts ->> '$[#-1]', text) AS text,
    iif(texts IS NULL, confidence, NULL) AS confidence,
    iif(texts IS NULL, NULL, text) AS original, details
FROM cues LEFT JOIN edits ON cue = cues.id;

-- These follow from the rest, and serve only to search it.
CREATE TABLE means (scene INTEGER PRIMARY KEY REFERENCES cues ON DELETE CASCADE, vector BLOB);
CREATE TABLE codes (block INTEGER PRIMARY KEY, checksum INTEGER, packed BLOB);
CREATE INDEX checksums_of_codes ON codes (checksum);
CREATE VIRTUAL TABLE caption_words USING {_WORDS};
CREATE VIRTUAL TABLE cue_words USING {_WORDS};
CREATE VIRTUAL TABLE name_words USING {_WORDS};
COMMIT;
"""
