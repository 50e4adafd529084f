//! `notaql demo`: an ordinary gateway, over built-in files in a temporary folder.

use std::{fs, io, path::Path};

use crate::{cli::DemoPorts, error::Error, gateway, output::print, signals::Hangup};

macro_rules! built_in {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!($path))),*] };
}

const FILES: [(&str, &str); 9] = built_in![
    "shop/orders.jsonl",
    "shop/products.csv",
    "views/customers.notaql",
    "views/inventory.notaql",
    "views/orders.notaql",
    "views/prices.notaql",
    "views/products.notaql",
    "views/purchases.notaql",
    "views/tags.notaql",
];

pub async fn run(ports: DemoPorts) -> Result<(), Error> {
    let folder = tempfile::Builder::new().prefix("notaql-demo-").tempdir();
    let folder = folder.map_err(Error::io("make a temporary folder"))?;
    unpack(folder.path(), ports).map_err(Error::io("write the demo's files"))?;

    let show_tour = |gateway: &gateway::Common| {
        let port = |listener: &str| gateway.address(listener).map_or(0, |it| it.port());
        print(&tour(folder.path(), port))
    };
    gateway::serve(&folder.path().join("notaql.toml"), Hangup::Stops, show_tour).await
}

fn unpack(folder: &Path, ports: DemoPorts) -> io::Result<()> {
    let DemoPorts {
        mongodb_port,
        redis_port,
        hbase_port,
        zookeeper_port,
        thrift_port,
        rest_port,
        http_port,
    } = ports;
    fs::create_dir(folder.join("shop"))?;
    fs::create_dir(folder.join("views"))?;
    for (path, text) in FILES {
        fs::write(folder.join(path), text)?;
    }
    let config = format!(
        r#"[sources.shop]
url = "file:shop"
[listen.mongodb]
address = "127.0.0.1:{mongodb_port}"
[listen.redis]
address = "127.0.0.1:{redis_port}"
[listen.hbase]
address = "127.0.0.1:{hbase_port}"
zookeeper = "127.0.0.1:{zookeeper_port}"
thrift = "127.0.0.1:{thrift_port}"
rest = "127.0.0.1:{rest_port}"
[listen.http]
address = "127.0.0.1:{http_port}"
"#
    );
    fs::write(folder.join("notaql.toml"), config)
}

fn tour(folder: &Path, port: impl Fn(&str) -> u16) -> String {
    let mongosh = format!("mongosh mongodb://127.0.0.1:{}/shop --quiet --eval", port("mongodb"));
    let redis_cli = format!("redis-cli -p {}", port("redis"));
    let hbase_shell =
        format!("hbase shell -n -Dhbase.zookeeper.quorum=127.0.0.1:{}", port("hbase-zookeeper"));
    let happybase = format!("happybase.Connection('127.0.0.1', {})", port("hbase-thrift"));
    let (rest_port, http_port) = (port("hbase-rest"), port("http"));
    format!(
        r#"
A made-up shop is open. Its data is two files; all that you read below is computed from them
on demand. Paste these into another terminal.

A CSV file as a MongoDB collection:
  {mongosh} 'db.products.find({{price: {{$lt: 10}}}}).sort({{price: 1}})'

An order, with a field hidden and another one added:
  {mongosh} 'db.orders.findOne({{_id: 1001}})'

A Redis hash for each customer, grouped from that view of the orders:
  {redis_cli} HGETALL customer:ada

A Redis string for each product, and a list for each tag:
  {redis_cli} GET price:teapot
  {redis_cli} LRANGE tag:gift 0 -1
  {redis_cli} KEYS 'tag:*'

HBase tables, for the shell, for Thrift and for REST:
  echo "scan 'purchases', ROWPREFIXFILTER => 'ada:'" | {hbase_shell}
  python3 -c "import happybase; print({happybase}.table('inventory').row('teapot'))"
  curl -H 'Accept: application/json' http://127.0.0.1:{rest_port}/inventory/teapot

The scripts are in {views}, and the data is beside them.
Edit either, and the answers change. See the views, and write your own, at http://127.0.0.1:{http_port}

Ctrl-C stops the demo and deletes those files.
"#,
        views = folder.join("views").display(),
    )
}
