# How `inlet plugin test` opens the sink. Paths are within a temporary folder.
options: { folder: out }
allow: { write: [out] }
