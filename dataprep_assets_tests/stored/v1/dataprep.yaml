tokenizer: tokenizer.json
corpora:
  web: {files: raw, max_rejected: 0.5}
datasets:
  pretrain: {sources: [web], seq_len: 3, sequences_per_shard: 4}
