//! Quantities, requirements, price lists and the embedded catalogue.

use davit_capacity::{
    CPU, Catalogue, MEMORY, PriceList, QuantityError, Requirement, Usd, format_quantity,
    parse_quantity,
};

use crate::support::generator::Generator;

#[test]
fn quantities_are_read_exactly_and_rounded_up() {
    for (text, millicores) in [
        ("250m", 250),
        ("1.5", 1500),
        (".1", 100),
        ("2.", 2000),
        ("+1e-3", 1),
        ("1n", 1),
        ("-0", 0),
        ("1E3", 1_000_000),
    ] {
        assert_eq!(parse_quantity(CPU, text), Ok(millicores), "{text}");
    }
    let bytes = [
        ("1.5Gi", 3 << 29),
        ("129M", 129_000_000),
        ("100m", 1),
        ("7Ei", 7 << 60),
        ("1E", 10_i64.pow(18)),
        ("0.1Ki", 103),
        ("1e-999999", 1),
    ];
    for (text, bytes) in bytes {
        assert_eq!(parse_quantity(MEMORY, text), Ok(bytes), "{text}");
    }
}

#[test]
fn bad_quantities_are_refused_by_kind() {
    for text in [
        "", ".", "Gi", "1GB", "1gi", "1K", "1,5", "1.2.3", "1 Gi", "1e", "--1", "１",
    ] {
        assert_eq!(
            parse_quantity(MEMORY, text),
            Err(QuantityError::Syntax(text.to_owned()))
        );
    }
    assert!(matches!(
        parse_quantity(CPU, "-1"),
        Err(QuantityError::Negative(_))
    ));
    for text in ["8Ei", "1e19", "1e2000000000", &"9".repeat(500)] {
        assert!(
            matches!(
                parse_quantity(MEMORY, text),
                Err(QuantityError::TooLarge(_))
            ),
            "{text}"
        );
    }
}

#[test]
fn whatever_is_read_is_written_back_unchanged() {
    let (mut generator, mut read) = (Generator::new(0), 0);
    for _ in 0..20_000 {
        let pieces = [
            "0", "1", "7", "999", "1024", ".", "-", "+", "e", "E", "m", "Mi", "Ei", "k", " ", "é",
        ];
        let text: String = (0..generator.between(1, 6))
            .map(|_| generator.pick(&pieces))
            .collect();
        let resource = generator.pick(&[CPU, MEMORY, "nvidia.com/gpu"]);
        if let Ok(amount) = parse_quantity(resource, &text) {
            assert_eq!(
                parse_quantity(resource, &format_quantity(resource, amount)),
                Ok(amount),
                "{text}"
            );
            read += 1;
        }
    }
    assert!(read > 1000);
}

#[test]
fn each_operator_tests_present_and_absent_labels() {
    let rows: [(&str, &[&str], _); 8] = [
        ("In", &["4"], [false, true, false, false]),
        ("NotIn", &["4"], [true, false, true, true]),
        ("Exists", &[], [false, true, true, true]),
        ("DoesNotExist", &[], [true, false, false, false]),
        ("Gt", &["4"], [false, false, true, false]),
        ("Gte", &["4"], [false, true, true, false]),
        ("Lt", &["10"], [false, true, false, false]),
        ("Lte", &["10"], [false, true, true, false]),
    ];
    for (operator, values, expected) in rows {
        let requirement = Requirement::new("size", operator, values.iter().copied()).unwrap();
        assert_eq!(
            [None, Some("4"), Some("10"), Some("large")].map(|value| requirement.allows(value)),
            expected,
            "{operator}"
        );
    }
    for (operator, values) in [
        ("in", &["4"][..]),
        ("In", &[]),
        ("Exists", &["4"]),
        ("Gt", &["4", "5"]),
        ("Lt", &["x"]),
    ] {
        assert!(
            Requirement::new("size", operator, values.iter().copied()).is_err(),
            "{operator}"
        );
    }
}

#[test]
fn price_lists_are_read_however_they_were_saved() {
    let expected = PriceList {
        on_demand: [
            ("c6a.large".to_owned(), Usd(76_500)),
            ("m5.large".to_owned(), Usd(1_096_000)),
        ]
        .into(),
        ..PriceList::default()
    };
    for text in [
        "instance_type,usd_per_hour\nc6a.large,0.0765\nm5.large,1.096\n",
        "instance_type,usd_per_hour\r\nc6a.large,0.0765\r\n\r\n,\r\nm5.large,1.096",
        "c6a.large,0.0765\rm5.large,1.096\r",
        "sep=;\nEC2 prices, by type;\n\ninstance_type;usd_per_hour\nc6a.large;0,0765\nm5.large;1,096\n",
        "\"Instance Type\",\"USD per hour\",\n\"c6a.large\",\"0,0765\",\n M5.large , $1.0960 ,\n",
        "# July\nregion\tusd_per_hour\tinstance_type\nus\t7.65E-02\tc6a.large\nus\t1.096 USD\tm5.large\n",
    ] {
        assert_eq!(PriceList::parse(text).as_ref(), Ok(&expected), "{text:?}");
    }
}

#[test]
fn a_price_list_has_rates_for_disks_and_notes_its_empty_cells() {
    let list =
        PriceList::parse("type,price\nEBS.gp3,0.2132\nt3.nano,\nebs.standard,0.1\n").unwrap();
    assert_eq!(
        (list.disks["gp3"], list.disks["standard"]),
        (Usd(213_200), Usd(100_000))
    );
    assert_eq!(list.empty, [(3, "t3.nano".to_owned())]);
    assert!(list.on_demand.is_empty());
}

#[test]
fn an_ambiguous_price_list_names_the_line_and_the_cause() {
    for (rows, expected) in [
        ("m5.large,0,096", "line 2: more than 2 cells"),
        ("m5.large,0", "line 2: a price of zero"),
        ("m5.large,-1", "line 2: \"-1\" is not an hourly price"),
        ("m5.large,NaN", "line 2: \"NaN\" is not an hourly price"),
        ("m5.large,€0.09", "line 2: \"€0.09\" is not an hourly price"),
        (
            "m5.large,0.1\nm5.large,0.2",
            "line 3: m5.large costs $0.2000 here and $0.1000 further up",
        ),
        (
            "m5.large,\"1,250\"\nc5.large,0.5",
            "line 2: \"1,250\" is ambiguous: line 3 has a decimal point",
        ),
        (
            "c5.large,\"0,5\"\nm5.large,$1.250",
            "line 3: \"$1.250\" is ambiguous: line 2 has a decimal comma",
        ),
        ("large,0.1", "line 2: \"large\" is not an instance type"),
        ("", "no prices found"),
    ] {
        let error = PriceList::parse(&format!("instance_type,usd_per_hour\n{rows}"))
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_price_list_overrides_the_estimate_and_says_so() {
    let mut catalogue = (*Catalogue::embedded()).clone();
    let unknown = catalogue.apply_prices(
        &PriceList::parse("m5.large,0.05\nz9.huge,1").unwrap(),
        "prices.csv",
    );
    assert_eq!(
        (unknown, catalogue.get("m5.large").unwrap().on_demand),
        (vec!["z9.huge".to_owned()], Some(Usd(50_000)))
    );
    assert!(
        catalogue
            .price_source()
            .starts_with("prices.csv for 1 of the types, else an estimate")
    );
}

#[test]
fn every_embedded_type_loads_with_its_labels() {
    let catalogue = Catalogue::embedded();
    assert_eq!(catalogue.types().len(), 1425);
    assert!(
        catalogue
            .types()
            .iter()
            .all(|instance| instance.max_enis > 0 && instance.on_demand != Some(Usd(0)))
    );
    let label = |name: &str, suffix: &str| {
        catalogue
            .get(name)
            .unwrap()
            .labels()
            .remove(&format!("karpenter.k8s.aws/instance-{suffix}"))
    };
    let found = [
        "category",
        "generation",
        "family",
        "size",
        "local-nvme",
        "gpu-name",
    ]
    .map(|suffix| label("m6id.large", suffix));
    assert_eq!(
        found.each_ref().map(Option::as_deref),
        [
            Some("m"),
            Some("6"),
            Some("m6id"),
            Some("large"),
            Some("118"),
            None
        ]
    );
    assert_eq!(label("g5.xlarge", "gpu-name").as_deref(), Some("a10g"));
}

#[test]
fn a_price_list_may_give_spot_prices_by_zone_and_name_its_region() {
    let header = "instance_type,usd_per_hour,capacity_type,zone,region";
    let rows = "m5.large,0.153,on-demand,,sa-east-1\nm5.large,0.04,spot,sa-east-1a,sa-east-1\nm5.large,0.05,Spot,sa-east-1b,sa-east-1";
    let list = PriceList::parse(&format!("{header}\n{rows}")).unwrap();
    assert_eq!(Vec::from_iter(&list.regions), ["sa-east-1"]);
    let mut catalogue = (*Catalogue::embedded()).clone();
    assert!(catalogue.apply_prices(&list, "prices.csv").is_empty());
    let instance = catalogue.get("m5.large").unwrap();
    let spot = ["sa-east-1a", "sa-east-1b"].map(|zone| instance.spot[zone]);
    assert_eq!(
        (instance.on_demand, spot),
        (Some(Usd(153_000)), [Usd(40_000), Usd(50_000)])
    );
    for (row, expected) in [
        ("m5.large,0.04,spot,,", "line 2: a spot price needs a zone"),
        (
            "m5.large,0.04,spot,sa-east-1,",
            "line 2: a spot price needs a zone",
        ),
        (
            "m5.large,0.04,reserved,,",
            "line 2: \"reserved\" is neither",
        ),
    ] {
        let error = PriceList::parse(&format!("{header}\n{row}")).unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}");
    }
}
