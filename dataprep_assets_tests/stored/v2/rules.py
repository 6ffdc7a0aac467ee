def liked(document):
    return document.fields["votes"]
