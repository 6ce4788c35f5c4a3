//! helm's own functions, and the list of all that it offers.

use crate::support::{Fixture, PEERS};

/// Go's builtins, Sprig 3.3 less `env` and `expandenv`, and what helm 4.2 adds.
const EVERY_FUNCTION: &str = "
    and call html index slice js len not or print printf println urlquery eq ge gt le lt ne
    hello ago date date_in_zone date_modify dateInZone dateModify duration durationRound htmlDate
    htmlDateInZone must_date_modify mustDateModify mustToDate now toDate unixEpoch
    abbrev abbrevboth trunc trim upper lower title untitle substr repeat trimall trimAll trimSuffix
    trimPrefix nospace initials randAlphaNum randAlpha randAscii randNumeric swapcase shuffle
    snakecase camelcase kebabcase wrap wrapWith contains hasPrefix hasSuffix quote squote cat indent
    nindent replace plural sha1sum sha256sum sha512sum adler32sum toString atoi int64 int float64 seq
    toDecimal split splitList splitn toStrings until untilStep
    add1 add sub div mod mul randInt add1f addf subf divf mulf biggest max min maxf minf ceil floor round
    join sortAlpha default empty coalesce all any compact mustCompact fromJson toJson toPrettyJson
    toRawJson mustFromJson mustToJson mustToPrettyJson mustToRawJson ternary deepCopy mustDeepCopy
    typeOf typeIs typeIsLike kindOf kindIs deepEqual getHostByName
    base dir clean ext isAbs osBase osClean osDir osExt osIsAbs b64enc b64dec b32enc b32dec
    tuple list dict get set unset hasKey pluck keys pick omit merge mergeOverwrite mustMerge
    mustMergeOverwrite values append push mustAppend mustPush prepend mustPrepend first mustFirst rest
    mustRest last mustLast initial mustInitial reverse mustReverse uniq mustUniq without mustWithout
    has mustHas mustSlice concat dig chunk mustChunk
    bcrypt htpasswd genPrivateKey derivePassword buildCustomCert genCA genCAWithKey genSelfSignedCert
    genSelfSignedCertWithKey genSignedCert genSignedCertWithKey encryptAES decryptAES randBytes uuidv4
    semver semverCompare fail regexMatch mustRegexMatch regexFindAll mustRegexFindAll regexFind
    mustRegexFind regexReplaceAll mustRegexReplaceAll regexReplaceAllLiteral mustRegexReplaceAllLiteral
    regexSplit mustRegexSplit regexQuoteMeta urlParse urlJoin
    include tpl required lookup toYaml mustToYaml toYamlPretty fromYaml fromYamlArray fromJsonArray
    toToml mustToToml fromToml";

#[test]
fn every_function_of_helm_is_there() {
    let calls: String = EVERY_FUNCTION
        .split_whitespace()
        .map(|name| format!("{{{{ {name} }}}}"))
        .collect();
    Fixture::showing(&format!("{{{{ if false }}}}{calls}{{{{ end }}}}"))
        .compare(&PEERS[0], &[])
        .unwrap();
    Fixture::showing("{{ if false }}{{ readFile }}{{ end }}").is_refused(&[], "readFile");
}

#[test]
fn helm_3_lacks_the_newest_functions() {
    let fixture = Fixture::showing(r#"{{ mustToYaml (list 1) }} {{ mustToToml (dict "a" 1) }}"#);
    assert_eq!(
        PEERS
            .each_ref()
            .map(|peer| fixture.compare(peer, &[]).is_ok()),
        [true, false]
    );
}

#[test]
fn include_tpl_and_required_behave_as_helms() {
    Fixture::showing(
        r#"{{ tpl .Values.greeting . }} {{ tpl "" . }}|{{ tpl "{{ .absent }}" dict | len }} {{ tpl "{{ . }}" 5 }}
        {{ tpl "{{ define `inner` }}x{{ end }}{{ include `inner` . }}{{ template `shared` }}" . }}
        {{ tpl "{{ define `shared` }}mine{{ end }}{{ include `shared` . }}" . }} {{ include "shared" . }}
        {{ tpl "{{ .Template.Name }} {{ tpl `{{ .Release.Name }}` . }}" . }}
        {{ include "nothing" dict | len }} {{ include "shared" nil }} {{ include "shared" .Values.absent }}
        {{ required "no" false }} {{ required "no" 0 }} {{ required "no" list }}
        {{ .Values.AsMap | typeOf }} {{ .Values.YAML }} {{ .Values.Table "m" }} {{ .Values.PathValue "m.k" }}"#,
    )
    .file("templates/_more.tpl", r#"{{ define "shared" }}theirs{{ end }}{{ define "nothing" }}{{ .absent }}{{ end }}"#)
    .file("values.yaml", "greeting: 'hello {{ .Release.Name }}'\nm: {k: 1}")
    .agrees(&[]);
    for (action, message) in [
        (r#"{{ required "give a name" "" }}"#, "give a name"),
        (
            r#"{{ .Values.absent | required "give a name" }}"#,
            "give a name",
        ),
        (r#"{{ include "absent" . }}"#, "absent"),
        (r#"{{ tpl .Values.absent . }}"#, "string"),
        ("{{ .Values.absent.deeper }}", "nil pointer"),
    ] {
        Fixture::showing(action).is_refused(&[], message);
    }
}

#[test]
fn decoders_return_their_errors_as_values() {
    Fixture::showing(
        r#"{{ fromYaml "a: [1, yes]" | toJson }} {{ fromYaml "" | toJson }} {{ (fromYaml "a: 1").a | typeOf }}
        {{ fromYaml "text" }} {{ fromYaml "- 1" }} {{ fromYaml "a: 1\nb: c: d" }}
        {{ fromYamlArray "- 1" }} {{ fromYamlArray "" | toJson }} {{ fromYamlArray "a: 1" }}
        {{ fromJson "{\"a\": 1e6}" }} {{ fromJson "[1]" }} {{ fromJson "" }} {{ fromJson "{a}" }}
        {{ fromJsonArray "[1, null]" }} {{ fromJsonArray "true" }}
        {{ fromToml "a = 1\nb = 1.5\nt = 2020-01-02T03:04:05Z\n[c.d]\ne = ['x']\n[[f]]\ng = true" | toJson }}
        {{ (fromToml "a = 1").a | typeOf }} {{ hasKey (fromToml "a =") "Error" }}
        {{ toYaml nil }} {{ toYaml "" }} {{ toYaml "a\n" }} {{ toYaml .Values.absent }} {{ toYaml (float64 "inf") }}
        {{ toToml "text" }} {{ toToml (list 1 2) }} {{ toToml (list dict) }} {{ toToml (dict "a" (list nil)) }}"#,
    )
    .agrees(&[]);
}
