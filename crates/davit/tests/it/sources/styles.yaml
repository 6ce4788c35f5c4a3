# licence

# second
apiVersion: v1   # line
kind: ConfigMap
metadata:   # on key
    name: a
    # foot of name

    labels: {a: b, image: x:1, e: , "q": [1,2]}
    # dedent foot
# head of data
data:

    # head with blank after

    lit: |   # c
      a	b
       c
    keep: |+
      x

    strip: >-
      one
      two

      three
    fold: >
      one
    sp: "a  b \n c"
    tr: |
      trailing 
      x
    sq: 'it''s'
    long: aaa
      bbb
    empty:
    n: ~
    emoji: hi 🚢
    t: !!str 5
    t2: !foo bar
    anchor: &x {a: 1}
    m:
      <<: *x
    list:
    # head item
    - a # la
    - b: 1
      # inner
      c: 2
    # head two
    - - x
      - y
    -
    - # dash comment
      z: 1
    # after list
    e1: []   # lc
    e2: {}
    blk: &y
      k: v
# the end
---
# only a comment
---
apiVersion: v1
kind: ConfigMap
metadata: {name: b}

# end after blank
---

# head
apiVersion: v1
kind: ConfigMap
metadata:
  name: c
  # last in metadata
data:
  a: b
  # deep end
