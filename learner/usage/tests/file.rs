//! Usage files as people and programs save them.
#![allow(clippy::unwrap_used)]

use flate2::{Compression, write::GzEncoder};
use std::io::Write;
use trimtab_common::units::{
    Resource::{self, Cpu, Memory},
    Time,
};
use trimtab_sizing::trace::{Column, Trace};
use trimtab_usage::file::{self, DateOrder, Decimal, Options};

const CLEAN: &str = "time,web,db\n0,0.25,1.5\n300,,2\n";
/// 2024-03-12 23:50:00 UTC.
const MARCH_12: i64 = 1_710_287_400;

fn read_with(bytes: impl AsRef<[u8]>, resource: Resource, options: Options) -> Result<Trace, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("usage.csv");
    std::fs::write(&path, bytes).unwrap();
    file::read(&path, resource, &options).map_err(|error| error.to_string())
}

fn read(bytes: impl AsRef<[u8]>, resource: Resource) -> Result<Trace, String> {
    read_with(bytes, resource, Options::default())
}

fn clean() -> Trace {
    let column =
        |name: &str, values: [Option<f32>; 2]| Column { name: name.into(), values: values.into_iter().collect() };
    Trace {
        times: vec![Time(0), Time(300)],
        columns: vec![column("web", [Some(0.25), None]), column("db", [Some(1.5), Some(2.0)])],
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn values(trace: Result<Trace, String>) -> Vec<f32> {
    trace.unwrap().columns[0].values.iter().flatten().collect()
}

fn times(trace: Result<Trace, String>) -> Vec<i64> {
    trace.unwrap().times.iter().map(|time| time.0).collect()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, resource: Resource, parts: &[&str]) {
    let message = read(bytes, resource).unwrap_err();
    for part in parts.iter().chain(&["usage.csv: "]) {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

#[test]
fn every_layout_of_a_table_reads_alike() {
    for text in [
        CLEAN,
        "time,web,db\r0,0.25,1.5\r\n300,,2",
        "sep=;\r\nTIME;web;db;\r\n0;0,25;1,5;\r\n;;;\r\n300;;2;\r\n",
        "time\tweb\tdb\n300\tnull\t2\n0\t250m\t1500m\n",
        "Report, March\nDate,2024-03-12\n\n,Shop,\nTime (s), \"web\", db \n-,-,-\n0, 2.5E-01, 1.5\n  \n300, NaN, 2.0\n",
        ",time,web,db\n0,0,0.25,1.5\n1,300,undefined,2\n",
        ",web,db\n0,0.25,1.5\n300,N/A,2\n",
        "Zeit;web;db\n0;0,25;1,5\n300;-;2\n",
        "web,db,Remarks,timestamp\n0.25,1.5,deployed v2,0\n,2,,300\n",
        "# time,web,db\n0,0.25,1.5\n# restarted\n300,,2\n",
        "time_ms,web (m),db [cores]\n0,250,1.5\n300000,,2\n",
        "time,web,db\n0,0.25,\n300,,2\ntime,web,db\n0,0.25,1.5\n",
    ] {
        assert_eq!(read(text, Cpu), Ok(clean()), "{text:?}");
    }
}

#[test]
fn byte_order_marks_and_gzip_change_nothing() {
    let marked = format!("\u{feff}{CLEAN}");
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let joined = [gzip(&CLEAN[..15]), gzip(&CLEAN[15..])].concat();
    for bytes in [marked.clone().into_bytes(), little, big, gzip(&marked), joined] {
        assert_eq!(read(bytes, Cpu), Ok(clean()));
    }
}

#[test]
fn a_grafana_export_keeps_its_series_names() {
    let text = "\u{feff}sep=,\r\n\"Time\",\"{pod=\"\"a;b\"\", ns=\"\"x\"\"}\",\"node (b)\"\r\n\
                2024-03-12 23:50:00,512 MiB,1.20 GB\r\n";
    let trace = read(text, Memory).unwrap();
    assert_eq!(trace.times, [Time(MARCH_12)]);
    let columns: Vec<_> = trace.columns.iter().map(|column| (column.name.as_str(), column.values.get(0))).collect();
    assert_eq!(columns, [(r#"{pod="a;b", ns="x"}"#, Some(536_870_912.0)), ("node (b)", Some(1.2e9))]);
}

#[test]
fn amounts_are_cores_and_bytes_however_they_are_spelled() {
    let cpu = [("250m", 0.25), (".5", 0.5), ("+2 Cores", 2.0), ("250000000n", 0.25), ("1,5E-1", 0.15), ("-0", 0.0)];
    let memory = [
        ("512Mi", 536_870_912.0),
        ("0,5 gib", 536_870_912.0),
        ("129M", 129e6),
        ("3.67 Bil", 3.67e9),
        ("1.8E+08", 1.8e8),
        ("1,234,567", 1_234_567.0),
        ("12,34,567", 1_234_567.0),
        ("1.234.567,0", 1_234_567.0),
        ("1\u{a0}234\u{a0}567 B", 1_234_567.0),
        ("1'024 KiB", 1_048_576.0),
    ];
    for (resource, cases) in [(Cpu, &cpu[..]), (Memory, &memory[..])] {
        for (text, amount) in cases {
            assert_eq!(values(read(format!("time;web\n0;{text}\n"), resource)), [*amount], "{text}");
        }
    }
}

#[test]
fn times_are_epoch_seconds_however_they_are_spelled() {
    for text in [
        "1710287400",
        "1710287400000",
        "1710287400000000000",
        "1.7102874E+12",
        "1710287399.8",
        "2024-03-12T23:50:00Z",
        "2024-03-13T05:20:00.000+05:30",
        "2024-03-12 18:50:00 -0500 CDT",
        "2024/3/12 11:50 PM",
        "2024-03-13 12:50:00 a.m. GMT+1",
        "12.03.2024 23:50",
        "12-Mar-24 23:50",
        "Tue, 12 Mar 2024 23:50:00 GMT",
        "March 12th, 2024 @ 23:50:00.000",
    ] {
        assert_eq!(times(read(format!("time,web\n\"{text}\",1\n"), Cpu)), [MARCH_12], "{text}");
    }
    assert_eq!(times(read("Date,Time,web\n2024-03-12,23:50,1\n", Cpu)), [MARCH_12]);
}

#[test]
fn a_spreadsheets_day_numbers_are_not_taken_for_seconds() {
    assert_eq!(times(read("time,web\n45363.9930555556,1\n45364,1\n", Cpu)), [MARCH_12, MARCH_12 + 600]);
    assert_eq!(times(read("time,web\n45300,1\n45600,1\n", Cpu)), [45_300, 45_600]);
    assert_refused("time,web\n45363,1\n45364,1\n", Cpu, &["line 2", "45363", "time (s)"]);
    assert_eq!(times(read("time (s),web\n45363,1\n45364,1\n", Cpu)), [45_363, 45_364]);
}

#[test]
fn a_later_cell_settles_the_decimal_mark_of_earlier_ones() {
    assert_eq!(values(read("time;web\n0;1,250\n1;0,5\n", Cpu)), [1.25, 0.5]);
    assert_eq!(values(read("time;web\n0;524.288\n1;1.048.576\n", Memory)), [524_288.0, 1_048_576.0]);
    assert_eq!(times(read("time;web\n1.200;1\n1.500;0,5\n", Cpu)), [1200, 1500]);
    assert_eq!(values(read("time,web\n0,1.250\n", Cpu)), [1.25]);
}

#[test]
fn an_open_decimal_mark_asks_for_the_flag_that_settles_it() {
    let text = "time;web\n0;2\n1;1,250\n";
    assert_refused(text, Cpu, &["line 3", "\"1,250\"", "--decimal comma"]);
    assert_refused("time,web\n0,\"1,250\"\n", Cpu, &["line 2", "--decimal point"]);
    let given = |text, decimal: &str| read_with(text, Cpu, Options { decimal: decimal.parse().ok(), date_order: None });
    assert_eq!(values(given(text, "comma")), [2.0, 1.25]);
    assert_eq!(values(given(text, "point")), [2.0, 1250.0]);
    assert!(given(CLEAN, "comma").unwrap_err().contains("but --decimal comma was given"));
    assert!("dot".parse::<Decimal>().is_err());
}

#[test]
fn the_order_of_a_date_comes_from_the_file_or_the_flag() {
    assert_eq!(times(read("time,web\n12/03/2024 23:50,1\n13/03/2024 0:00,1\n", Cpu)), [MARCH_12, MARCH_12 + 600]);
    assert_eq!(times(read("time,web\n3/12/24 23:50,1\n3/13/24 0:00,1\n", Cpu)), [MARCH_12, MARCH_12 + 600]);
    let open = "time,web\n3/12/2024 23:50,1\n";
    assert_refused(open, Cpu, &["line 2", "3/12/2024 23:50", "--date-order mdy"]);
    assert_eq!(times(read_with(open, Cpu, Options { date_order: Some(DateOrder::Mdy), decimal: None })), [MARCH_12]);
}

#[test]
fn a_file_written_two_ways_names_both_places() {
    assert_refused("time;web\n0;0,5\n1;0.5\n", Cpu, &["line 3", "\"0,5\" on line 2"]);
    assert_refused("time,web\n13/3/2024,1\n3/14/2024,1\n", Cpu, &["line 3", "\"13/3/2024\" on line 2"]);
    assert_refused("time,web\n2024-03-12,1\n300,1\n", Cpu, &["line 3", "all as dates"]);
}

#[test]
fn a_bad_amount_is_named_with_its_line_and_column() {
    for (text, resource, cause) in [
        ("-0.5", Cpu, "negative"),
        ("+Inf", Cpu, "infinite"),
        ("1e999", Memory, "infinite"),
        ("about 2", Cpu, "not a number"),
        ("#DIV/0!", Cpu, "not a number"),
        ("1.2.3", Cpu, "not a number"),
        ("12 34", Memory, "not a number"),
        ("25%", Cpu, "unit of CPU"),
        ("512M", Cpu, "unit of CPU"),
        ("180388626", Cpu, "swapped"),
        ("512m", Memory, "thousandths of a byte"),
        ("2 cores", Memory, "unit of memory"),
        ("0.25", Memory, "fraction of a byte"),
    ] {
        // The empty lines and the line ends are there to be counted.
        let file = format!("time,web\r\n\r\n0,1\r\r300,{text}\r\n");
        assert_refused(file, resource, &[&format!("line 5, column \"web\": \"{text}\""), cause]);
    }
}

#[test]
fn a_bad_time_is_refused_even_in_the_first_row() {
    for text in ["", "Total", "#REF!", "2024-02-30", "24-03-12", "2024-03-12 23:50 CST", "23:50", "20240312235000"] {
        assert_refused(format!("time,web\n{text},1\n300,2\n"), Cpu, &["line 2", text, "is not a time"]);
    }
}

#[test]
fn a_broken_table_is_refused_with_its_cause() {
    for (text, parts) in [
        ("", &["empty"][..]),
        ("0,1\n300,2\n", &["no header"]),
        ("time,web\n", &["no samples"]),
        ("time,web,db,web\n0,1,2,3\n", &["line 1", "columns 2 and 4", "\"web\""]),
        ("time,web,db\n0,1,2\n300,1\n", &["line 3", "2 cells"]),
        ("time,web\n0,0,25\n", &["line 2", "\"25\" has no name"]),
        ("time,web\n0,1\n300,2\n0,3\n", &["line 4", "differs from 1 on line 2"]),
        ("time,\"web\nfront\"\n0,1\n300,\"2\n600,3\n", &["line 4"]),
    ] {
        assert_refused(text, Cpu, parts);
    }
    assert_refused(b"time,caf\xe9\n0,1\n", Cpu, &["line 1", "CSV UTF-8"]);
    assert_refused(b"PK\x03\x04\x14\0\0\0", Cpu, &["CSV UTF-8"]);
    let whole = gzip(CLEAN);
    assert_refused(&whole[..whole.len() - 6], Cpu, &["cannot be read"]);
}

#[test]
fn a_written_file_is_clean() {
    let columns = [("web".into(), vec![Some(0.25), None]), ("db".into(), vec![Some(1.5), Some(2.0)])];
    let mut bytes = Vec::new();
    file::write(&mut bytes, &clean().times, &columns).unwrap();
    assert_eq!(String::from_utf8(bytes).unwrap(), CLEAN);
    assert!(file::write(Vec::new(), &[Time(0)], &columns).is_err());
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_come_back_whole() {
    let names = ["=1+1", "@web", "-db", "'=quoted", "'plain", "a,\"b\"", "time"];
    let columns = names.map(|name| (name.to_owned(), vec![Some(1.0)]));
    let mut bytes = Vec::new();
    file::write(&mut bytes, &[Time(0)], &columns).unwrap();
    assert!(bytes.starts_with(b"time,'=1+1,'@web,'-db,''=quoted,'plain,"));
    let trace = read(bytes, Cpu).unwrap();
    assert_eq!(trace.columns.iter().map(|column| &column.name).collect::<Vec<_>>(), names);
}
