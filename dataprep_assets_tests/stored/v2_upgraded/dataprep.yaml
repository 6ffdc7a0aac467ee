tokenizer: {name: tokenizer.json, pad_token: "<|endoftext|>"}
corpora:
  web: {files: raw, max_rejected: 0.5}
datasets:
  pretrain: {sources: [web], seq_len: 3, sequences_per_shard: 4}
  mixed:
    sources: [web]
    keep: {documents: 3}
    max_epochs: 3
    dedup: exact
    validation: 0.6
    decontaminate: {files: evaluations.jsonl, words: 3}
    packing: best_fit
    seq_len: 7
    format: npy
  texts: {sources: [web], format: documents}
entropies:
  web: {dim: 32, layers: 1, steps: 2, threshold: 5}
instruct:
  chat: {files: chat.jsonl}
image_text:
  pictures: {files: pictures.tar}
