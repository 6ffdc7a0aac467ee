tokenizer: tokenizer.json
corpora:
  web: {files: raw, max_rejected: 1}
  mongolian: {files: mongolian}
  sound: {files: sound}
  notes: {files: notes, read_as: text, max_rejected: 1}
datasets:
  pretrain: {sources: [web], seq_len: 7, dedup: exact}
  unspaced: {sources: [sound], format: documents, decontaminate: evaluations.jsonl}
  noted: {sources: [notes], seq_len: 3, dedup: exact}
entropies:
  web: {dim: 32, layers: 1, steps: 2, threshold: 5}
  sound: {dim: 32, layers: 1, steps: 2, threshold: 5, model_name: other}
image_text:
  pictures: {files: pictures, max_rejected: 1}
