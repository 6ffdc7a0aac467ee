# Relative paths start at this file. Any path may be a URL, such as s3://bucket/prefix.
output: out

# A name on the Hugging Face hub, a folder, a tokenizer.json or a SentencePiece .model,
# or built in: mistral-v3, mistral-v7, mistral-tekken.
tokenizer: EleutherAI/gpt-neox-20b

corpora:
  web:
    files: raw/web            # a folder, file or glob, or a list of them
    # read_as: warc           # or html, text, lines, csv; default: JSON, Parquet and Arrow files
    # text: [title, body]     # default: text, else content

datasets:
  pretrain:
    sources: [web]            # or with weights: {web: {weight: 3}, code: {weight: 1}}
    # where: "score >= 3"     # a SQL condition on the records' fields
    # keep: {tokens: 2B}      # default: everything
    # validation: 0.001       # a share of the documents to hold out
    seq_len: 2048             # a sequence holds seq_len + 1 ids
    # sequences_per_shard: 8192
    format: json              # or txt, json.gz, npy, megatron, llmc, documents
    seed: 0

# schedule: "0 2 * * *"       # also build every night at 02:00 UTC
