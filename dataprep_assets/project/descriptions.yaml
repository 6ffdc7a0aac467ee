# What an editor shows for each setting of dataprep.yaml, by the class that declares the setting.
# For a cleaning threshold the text names the signal, and schema.py makes a sentence of it.

Settings:
  output: The folder or URL for all that dataprep writes.
  tokenizer: The corpora's tokenizer, as a name on the Hugging Face hub, a folder, a file or a built-in name. A mapping gives more settings.
  validation: The share of documents that every dataset holds out, unless it sets its own.
  entropies: The corpora, by name, whose per-byte entropies are computed for the Byte Latent Transformer.
  finetunes: The mistral-finetune configurations to check, and to make training plans for.
  image_text: The sets of tars with images and captions, which are indexed for ImageTextLoader.
  schedule: A cron line, in UTC, at which Dagster builds everything, such as "0 2 * * *".
  sensors: Whether Dagster builds whenever a file changes. A mapping gives more settings.
  compute: Where the work runs, and on how many workers.

Entries:
  corpora: The collections of raw documents, each under a name of letters, digits and _.
  groups: Named lists of corpora, presets or groups. A dataset can take a group as one source.
  scorers: Classifiers and functions that give each document a number. Each name is a column for `where` and `repeat`.
  datasets: What to build for training, each from some corpora or instruct sets.
  instruct: The sets of conversations or preference data to convert, validate and tokenize.

TokenizerSettings:
  name: A name on the Hugging Face hub, a folder, a file, or a built-in name such as mistral-tekken.
  revision: A branch, tag or commit on the hub. The default is the main branch.
  eos_token: The token that ends each document, as it is spelled. The default is the tokenizer's.
  pad_token: The token that fills padded sequences, as it is spelled. The default is the tokenizer's.
  markers: The control tokens for `repository` and `fim`, if they are neither StarCoder's nor Qwen's.
  engine: With `reference`, the tokenizer's own library does all the work, and no faster engine is used.

Markers:
  repo_name: The token before a repository's name.
  file_sep: The token before each file of a repository.
  fim_prefix: The token before the prefix of a fill-in-the-middle document.
  fim_suffix: The token before the suffix of a fill-in-the-middle document.
  fim_middle: The token before the middle of a fill-in-the-middle document.

ComputeSettings:
  workers: The number of worker processes, by default one for each core. On a cluster, the most tasks that run at once.
  dask: The address of a Dask scheduler that runs the work, such as tcp://host:8786.
  entropy_resources: "The Dask resources that an entropy task takes, such as {GPU: 1}."

SensorSettings:
  enabled: Whether the sensor starts runs.
  interval_seconds: The least time between two ticks. The default is 60 in a project that uses S3.
  settle_seconds: How long a file must have been unchanged before the sensor or the schedule takes it.
  max_files: The most files that one of the sensor's runs takes for each asset. The default is 500, or a fifth of the files if that is more.
  remote_interval_seconds: The least time between two listings of a source on the hub or the web.

ReadSettings:
  exclude: Globs of files to leave out.
  read_as: How to read files that are neither JSON nor tables. With `text` a file is one document, and with `lines` a line is.
  encoding: The encoding of text, CSV and HTML files that have no byte-order mark. The default is UTF-8.
  csv_separator: The character between a CSV file's cells, or `tab`. By default it is found from the header.
  csv_quotes: Whether quotes enclose a CSV file's cells. By default they do.
  extractor: What takes the main text from a web page. The default is `faithful`.

CorpusSettings:
  files: The input files, as a glob, a folder, a file or a URL, or a list of them.
  text: The field that holds the text, or a list of fields to join. `meta.body` is a nested one. The default is `text`, or else `content`.
  separator: The text that goes between fields, and between the items of a list.
  json_layout: How to read a .json file that is one object, if its shape leaves that open.
  json_field: The member that holds the records of a .json file that is one object.
  clean: The filters and the rewriting, as a recipe's name or as a mapping of steps.
  repository: "Joins each repository's files into one document. Write `folder` if each top folder is a repository, or name a field, as in {field: repo_name}."
  fim: The share of files that are laid out for fill-in-the-middle.
  max_rejected: A file fails if more than this share of its records is bad.
  file_fraction: Reads only this share of the files, chosen by `seed`.
  seed: Decides which files `file_fraction` takes.
  preset: A public dataset to read, in place of `files`.
  root: The folder or URL of your own copy of the preset.
  subsets: The parts of the preset to read, such as StarCoder's `python` or RedPajama's `arxiv`.
  ignore_git: Leaves out StarCoder's commits and issues.
  jupyter_only: Reads only StarCoder's notebooks.
  llama2_subset: Reads only RedPajama's arxiv, stackexchange and wikipedia.

RepositorySettings:
  field: The field that names a record's repository. Without it, the top folder of the file's path does.
  path_field: The field that holds a file's path, if it is not one of the usual fields.
  max_tokens: A repository with more tokens is cut between files into several documents.

CleanSettings:
  recipe: A published set of steps to start from. The other keys add steps, change them or switch them off.
  by_language: Your own thresholds and stop words for single languages, by the language's code.
  repeated: Removes the passages, headers and footers that the corpus repeats.
  urls: Drops a document whose URL is on one of your lists.
  code_quality: Drops source files that are minified, generated or mostly data.
  language: Keeps the wanted languages, and chooses the words and thresholds for each.
  gopher_repetition: Drops a document that repeats its own paragraphs, lines or n-grams.
  gopher_quality: Drops a document that is too short, or unlike prose.
  c4: Removes boilerplate lines, and drops a document with too few sentences.
  fineweb_quality: Drops a document whose lines look like lists or menus.
  classifier: Drops a document to which a fastText classifier gives a low score.
  python: Runs your own functions, which drop or rewrite documents.
  secrets: Replaces private keys, tokens and passwords by stand-ins.
  pii: Replaces email addresses and public IP addresses by stand-ins.

RepeatedSettings:
  min_chars: A passage of whole lines and at least this many characters is removed wherever an earlier document has it.
  min_documents: Shorter runs of lines are removed if this many documents start or end with them.

Urls:
  domains: Files that list blocked domains. A domain also blocks the hosts below it.
  urls: Files that list blocked URLs, with or without their scheme.
  words: Files that list words, any one of which blocks a URL.
  soft_words: Files that list words, of which a URL may have `max_url_soft_words`.
  subwords: Files that list strings which block a URL wherever they occur in it, ignoring case and punctuation.
  max_url_soft_words: the number of distinct `soft_words` in its URL
  field: The field that holds the URL. The default is `url`, or else `metadata.url`.

CodeQuality:
  max_lines: the number of its lines
  max_mean_line_length: the mean length of its lines, unless it is in a text format such as Markdown,
  max_longest_line: the length of its longest line, unless it is in a text format such as Markdown,
  max_longest_text_line: the length of its longest line, in a text format such as Markdown,
  max_generated: its mark as a generated file, which is 1 or 0,
  min_letter_ratio: the share of letters among its characters
  max_encoded_run: its longest run of base64, hexadecimal bytes or Unicode escapes
  max_encoded_ratio: the share of it in runs of base64, hexadecimal bytes or Unicode escapes
  max_data_lines: the number of its lines, in a data format such as JSON or YAML,
  language_field: The field that names the programming language, if it is not one of the usual fields.
  path_field: The field that holds the file's path, if it is not one of the usual fields.

Language:
  keep: The codes of the languages to keep, such as [en, de], or `any`.
  min_score: its best probability among the kept languages
  model: The fastText model that finds a document's language.
  assume: The language of every document. No model is loaded.
  thresholds: A folder or URL with FineWeb-2's thresholds, in a file for each language such as deu_Latn.yml.

GopherRepetition:
  max_dup_para_frac: the share of its paragraphs that repeat an earlier one
  max_dup_para_char_frac: the share of its characters in repeated paragraphs
  max_dup_line_frac: the share of its lines that repeat an earlier one
  max_dup_line_char_frac: the share of its characters in repeated lines
  max_top_2_gram: the share of its characters in its commonest run of 2 words
  max_top_3_gram: the share of its characters in its commonest run of 3 words
  max_top_4_gram: the share of its characters in its commonest run of 4 words
  max_duplicated_5_n_grams: the share of its characters in repeated runs of 5 words
  max_duplicated_6_n_grams: the share of its characters in repeated runs of 6 words
  max_duplicated_7_n_grams: the share of its characters in repeated runs of 7 words
  max_duplicated_8_n_grams: the share of its characters in repeated runs of 8 words
  max_duplicated_9_n_grams: the share of its characters in repeated runs of 9 words
  max_duplicated_10_n_grams: the share of its characters in repeated runs of 10 words

GopherQuality:
  min_words: the number of its words
  max_words: the number of its words
  min_mean_word_length: the mean length of its words
  max_mean_word_length: the mean length of its words
  max_hash_ratio: the number of hash signs for each word or punctuation mark
  max_ellipsis_ratio: the number of ellipses for each word or punctuation mark
  max_bullet_line_ratio: the share of its lines that start with a bullet
  max_ellipsis_line_ratio: the share of its lines that end in an ellipsis
  min_alpha_word_ratio: the share of its words and punctuation marks that have a letter
  min_stop_words: the number of `stop_words` that occur in it
  stop_words: The common words that `min_stop_words` looks for.

C4Settings:
  min_sentences: the number of sentences in the lines that stay
  min_words_per_line: Removes a line with fewer words. `false` switches this off.
  max_word_length: Removes a line with a longer word. `false` switches this off.
  citations: Deletes marks such as [edit], [citation needed] and a footnote's [3].
  line_endings: Removes a line that does not end as a sentence does.
  lorem_ipsum: Drops a document that has "lorem ipsum".
  javascript: Removes a line that mentions JavaScript.
  curly_bracket: Drops a document that has an opening curly bracket.
  policy: Removes a line about cookies, terms of use or a privacy policy.

FineWebQuality:
  min_line_punct_ratio: the share of its lines that end in a full stop or the like
  max_short_line_ratio: the share of its lines that are short
  short_line_length: The most characters in a line that `max_short_line_ratio` counts as short.
  max_char_dup_ratio: the share of its characters in repeated lines
  max_list_ratio: the number of newlines for each word or punctuation mark

Classifier:
  model: The fastText classifier's file or URL. The default is DCLM's.
  label: The class whose probability is the score.
  min_score: the probability of `label`

PythonSettings:
  functions: The functions to run on each document, in order, each written as rules.py:name.
  depends_on: Further files that the functions read. Editing one cleans the corpus again.

PiiSettings:
  emails: Whether email addresses are replaced.
  ip_addresses: Whether public IP addresses are replaced.

ScorerSettings:
  good: The corpora whose documents a newly trained fastText classifier should score highly.
  bad: The corpora whose documents that classifier should score low.
  seed: Decides the sample on which the classifier is trained.
  model: A fastText file, or a transformers classifier's folder or name on the hub.
  label: The class of `model` to score.
  python: A function that takes a Document and returns a number, written as rules.py:name.
  depends_on: Further files that the function reads. Editing one scores the documents again.

DatasetSettings:
  sources: The corpora, groups or presets to mix, or else instruct sets. A mapping gives each a weight or other settings.
  keep: "The budget, as one of {tokens: 2B}, {documents: 500k} or {fraction: 0.1}. By default everything is kept."
  max_epochs: How often a source may be used to fill its share.
  validation: The share of documents that is held out as a validation set. The default is the top level's.
  where: A SQL condition on fields, signals and scores, which a document must meet.
  repeat: A SQL expression for the number of copies of each document.
  after: The datasets or builds whose documents are left out, for a later phase of training.
  dedup: "`exact` keeps one copy of each text. `near`, or a mapping, also drops near-duplicates. `prompt` keeps one conversation for each first user message."
  decontaminate: Evaluation files. A document that shares a run of words with one of their items is left out.
  packing: How documents fill sequences. `best_fit` cuts only those that are longer than a sequence. For instruct sets the default is `none`, which gives each sample a row.
  seq_len: The length of the model's context. A sequence of a corpus holds one more id.
  sequences_per_shard: The number of sequences in each shard. The last shard may hold fewer.
  format: How the shards are stored. For instruct sets it is parquet, which is their default, or pairs, labelled or prompts.
  seed: Decides the selection and the order.
  last_sequence: Whether the last, partial sequence is dropped or padded.
  segment_tokens: A dataset with more tokens is built in segments, and a change rewrites only those that it touches. `false` gives one segment.
  keep_builds: How many builds stay after each publish, besides those that are pinned or in use. By default all stay.
  fields: The records' fields that the formats documents, pairs, labelled and prompts carry on.

SourceSettings:
  weight: The source's share of the budget, relative to the other weights.
  priority: Whether the source is taken whole, before the others share the rest of the budget.
  max_epochs: How often this source may be used to fill its share. The default is the dataset's.
  where: A SQL condition that this source's documents must meet, besides the dataset's.
  repeat: A SQL expression for the number of copies of each of this source's documents, in place of the dataset's.

Keep:
  tokens: The budget in tokens, such as 500M or 2B.
  documents: The budget in documents, such as 500k.
  fraction: The budget as a share of the documents.

NearSettings:
  min_overlap: A document is a near-duplicate if a kept document holds this share of its n-grams.
  ngram: The number of words in an n-gram. A shorter document matches nothing.
  bands: The number of MinHash bands. More bands propose more documents for the comparison.
  rows: The number of hashes in a band. Documents are compared if they agree in all hashes of a band.

EvaluationSettings:
  files: The evaluation files, in any format of a corpus.
  text: The fields that hold items. Each field, and each text in a list, is an item of its own. The default is `text` and `content`.
  words: A document that shares a run of this many words with an item is left out.
  min_words: A shorter item matches whole, down to this many words. The default is 8.

EntropySettings:
  model: A checkpoint's folder, or its name on the hub. Without it, a small model is trained on the corpus.
  model_name: The folder that the Byte Latent Transformer's `entropy_model_name` names.
  device: Where the model runs, as auto, cpu, cuda or cuda:N. `auto` takes the first GPU if there is one.
  precision: The type of number with which the model computes.
  dim: The width of the model that is trained, as a multiple of 32.
  layers: The number of layers of the model that is trained.
  steps: The number of training steps.
  seed: Decides the sample and the training.
  patch_size: The mean size of a patch, in bytes, to which the threshold is calibrated.
  threshold: The entropy, in nats, above which a patch starts. Give it in place of `patch_size`.
  threshold_add: A patch starts only if the entropy has also risen by more than this since the byte before.
  monotonicity: Whether a patch starts where the entropy rises by more than the threshold, and not where it is above it.
  max_patch_length: A longer patch is split.
  patch_lengths: Whether the Arrow files get a `patch_lengths` column.

TemplateSettings:
  chat_template: A Jinja file to use in place of the model's chat template, or `chatml` for a base model.
  template_args: "Further variables for the chat template, such as {enable_thinking: false}."
  date: The date that the chat template sees as today's.
  history: If the template rewrites earlier turns, `split` makes several rows of a conversation, and `whole` keeps one.

RecordSettings:
  columns: "The fields of a layout that dataprep does not know, as in {user: problem, assistant: worked}."
  marks: What keys such as `label` mean. With `verdict` a key says whether an answer is good, and with `ignore` it says nothing.

InstructSettings:
  files: The input files, as a glob, a folder, a file or a URL, or a list of them.
  exclude: Globs of files to leave out.
  tokenizer: The model whose tokenizer and chat template are used. The default is the project's tokenizer if it has a chat template, and otherwise mistral-v3.
  seq_len: A longer conversation gets a warning. None is cut.
  repair: Whether to mend the faults that can be mended, such as missing ids of tool calls.
  train_on_chosen: Whether the good answers of preference data also enter the supervised set.
  max_rejected: A file fails if more than this share of its records has a fault.
  clean: The cleaning of the conversations, with the steps language, secrets, pii and python.

Hardware:
  gpus: The number of GPUs that the training will use.
  tokens_per_second: The training speed of one GPU. The default depends on the model.

FinetuneSettings:
  train_yaml: The mistral-finetune configuration to check and to plan.
  tokenizer: The tokenizer with which all figures are counted. The default depends on the model.

ImageTextSettings:
  files: The tars of images and captions, as globs, folders or brace ranges.
  exclude: Globs of tars to leave out.
  max_rejected: A tar fails if more than this share of its samples is corrupt or unpaired.
